rosbag2_bagfile_information:
  compression_format: ''
  compression_mode: ''
  custom_data:
    surg_msgs_version: '1'
  duration:
    nanoseconds: 40000000
  files:
  - duration:
      nanoseconds: 40000000
    message_count: 17
    path: results.mcap
    starting_time:
      nanoseconds_since_epoch: 0
  message_count: 17
  relative_file_paths:
  - results.mcap
  ros_distro: rosbags
  starting_time:
    nanoseconds_since_epoch: 0
  storage_identifier: mcap
  topics_with_message_count:
  - message_count: 2
    topic_metadata:
      name: /instruments/detections
      offered_qos_profiles: ''
      serialization_format: cdr
      type: surg_msgs/msg/InstrumentArray
      type_description_hash: 
        RIHS01_6a1aa7245173de14557add80aa8eff09191e88a1455d384a17da27a217cfa7f0
  - message_count: 2
    topic_metadata:
      name: /smoke/level
      offered_qos_profiles: ''
      serialization_format: cdr
      type: surg_msgs/msg/SmokeLevel
      type_description_hash: 
        RIHS01_f70d21e60c4f091e853ae38eded2606364a120fc195e23aea45f79ddce6cacbb
  - message_count: 2
    topic_metadata:
      name: /view/status
      offered_qos_profiles: ''
      serialization_format: cdr
      type: surg_msgs/msg/ViewStatus
      type_description_hash: 
        RIHS01_73f31f5c279b9bb674b0e9dcbb0450796c910560ec9dcd3c569e8c5318a12cb0
  - message_count: 2
    topic_metadata:
      name: /instruments/tip_poses
      offered_qos_profiles: ''
      serialization_format: cdr
      type: geometry_msgs/msg/PoseArray
      type_description_hash: 
        RIHS01_af0cc36d190e104d546d168d6b39df04fa4b4ccecf59cb4c9ed328d3d5004aa0
  - message_count: 2
    topic_metadata:
      name: /gauze/detections
      offered_qos_profiles: ''
      serialization_format: cdr
      type: surg_msgs/msg/GauzeArray
      type_description_hash: 
        RIHS01_9261e4b1241426fa37ad5df829bf12f63a131cf467b50828c8885bb08c2881ec
  - message_count: 2
    topic_metadata:
      name: /instruments/mask
      offered_qos_profiles: ''
      serialization_format: cdr
      type: sensor_msgs/msg/Image
      type_description_hash: 
        RIHS01_d31d41a9a4c4bc8eae9be757b0beed306564f7526c88ea6a4588fb9582527d47
  - message_count: 2
    topic_metadata:
      name: /gauze/mask
      offered_qos_profiles: ''
      serialization_format: cdr
      type: sensor_msgs/msg/Image
      type_description_hash: 
        RIHS01_d31d41a9a4c4bc8eae9be757b0beed306564f7526c88ea6a4588fb9582527d47
  - message_count: 2
    topic_metadata:
      name: /replay/insufflator/command
      offered_qos_profiles: ''
      serialization_format: cdr
      type: surg_msgs/msg/InsufflatorCommand
      type_description_hash: 
        RIHS01_1f1e09b38d44502639502fe853dd5b715481d2474aa0760d51d07c500d1bc00b
  - message_count: 1
    topic_metadata:
      name: /gauze/history
      offered_qos_profiles: ''
      serialization_format: cdr
      type: surg_msgs/msg/GauzeHistory
      type_description_hash: 
        RIHS01_1e637902956972aba12a6a5545af6cd8bc89dfa4795934478fd9827dd40c2a0b
  version: 8
