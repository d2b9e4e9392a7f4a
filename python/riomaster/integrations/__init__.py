"""What the torch loader does under each training framework. Nothing here is public."""
