"""The seven built-in templates. Start at `graphs`, which shows the nodes and edges of each.

The nodes are in `loop`, `planning` and `critic`, and what they tell a model is in `prompts` and `summaries`.
`reading` makes sense of the plans and scores that come back.
"""
