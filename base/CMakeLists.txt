riomaster_library(base
  SOURCES atomic_file.cc checksum.cc codec.cc descriptor.cc errors.cc status.cc text.cc
  PUBLIC absl::status absl::statusor absl::time Boost::headers
  PRIVATE absl::cord absl::strings fmt::fmt isal::isal)
