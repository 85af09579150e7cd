"""Results to and from message objects, for rclpy and for bags alike."""
