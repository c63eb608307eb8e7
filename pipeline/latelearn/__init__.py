"""Online classification where labels arrive late and features come and go."""
