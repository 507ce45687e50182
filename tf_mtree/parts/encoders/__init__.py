"""What makes a tree's vector out of those of its nodes."""
