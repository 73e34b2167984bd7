"""What the stream format fixes: field types, header, regions, container and limits (see docs/format.md)."""
