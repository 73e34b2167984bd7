"""The measurements behind every performance figure in the docs. Each section gives Markdown."""
