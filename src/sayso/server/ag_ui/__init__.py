"""The AG-UI protocol, in which a chat front end talks to an agent and answers its pauses."""
