riomaster_library(recordio
  SOURCES chunked_format.cc compression.cc decompress_source.cc format.cc index.cc inflate_source.cc reader.cc
          slice_reader.cc source.cc version.cc writer.cc zstd_source.cc
          formats/fluid.cc formats/mxnet.cc formats/paddle.cc formats/pyrecordio.cc
          formats/tfrecord.cc
  PUBLIC riomaster::io
  PRIVATE fmt::fmt isal::isal Snappy::snappy ZLIB::ZLIB zstd::libzstd_shared)
