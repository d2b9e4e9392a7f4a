riomaster_library(recordio
  SOURCES checked_source.cc chunked_format.cc compression.cc decompress_source.cc format.cc index.cc
          inflate_source.cc json_shape.cc reader.cc recognise.cc signs.cc slice_reader.cc source.cc
          span_file.cc split_decoder.cc version.cc writer.cc zstd_source.cc
          formats/fluid.cc formats/lines.cc formats/mxnet.cc formats/paddle.cc formats/parquet.cc
          formats/parquet_footer.cc formats/pyrecordio.cc formats/tar.cc formats/tar_member.cc
          formats/tfrecord.cc formats/token_layout.cc formats/tokens.cc
  PUBLIC riomaster::io
  PRIVATE absl::strings fmt::fmt isal::isal Snappy::snappy ZLIB::ZLIB zstd::libzstd_shared)
