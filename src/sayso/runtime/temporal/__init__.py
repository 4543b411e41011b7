"""The Temporal engine. The `relay` sends each queued run to a `workflow`, whose activity the `runner` serves."""
