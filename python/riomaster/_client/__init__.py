"""An independent trainer."""
