rosbag2_bagfile_information:
  compression_format: ''
  compression_mode: ''
  custom_data: null
  duration:
    nanoseconds: 7933333333
  files:
  - duration:
      nanoseconds: 7933333333
    message_count: 120
    path: phantom.mcap
    starting_time:
      nanoseconds_since_epoch: 1700000000000000000
  message_count: 120
  relative_file_paths:
  - phantom.mcap
  ros_distro: rosbags
  starting_time:
    nanoseconds_since_epoch: 1700000000000000000
  storage_identifier: mcap
  topics_with_message_count:
  - message_count: 120
    topic_metadata:
      name: /image_raw/compressed
      offered_qos_profiles: ''
      serialization_format: cdr
      type: sensor_msgs/msg/CompressedImage
      type_description_hash: 
        RIHS01_15640771531571185e2efc8a100baf923961a4d15d5569652e6cb6691e8e371a
  version: 8
