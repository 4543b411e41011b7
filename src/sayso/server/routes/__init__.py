"""The routes of the API. They check who may ask, and leave every other rule to the Runtime."""
