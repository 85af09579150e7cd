"""The nodes: the only importer of rclpy."""
