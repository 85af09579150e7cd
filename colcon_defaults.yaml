# colcon stops at the first package.xml, and would miss the messages inside this package.
build:
  paths: [., src/surg_msgs]
