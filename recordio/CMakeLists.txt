riomaster_library(recordio
  SOURCES format.cc index.cc reader.cc slice_reader.cc span_file.cc version.cc writer.cc
          codecs/byte_stream.cc codecs/checked_stream.cc codecs/compression.cc
          codecs/decompress_stream.cc codecs/inflate_stream.cc codecs/zstd_stream.cc
          detect/json_shape.cc detect/magic_bytes.cc detect/recognise.cc
          formats/chunked_format.cc formats/fluid.cc formats/lines.cc formats/mxnet.cc
          formats/paddle.cc formats/parquet.cc formats/pyrecordio.cc
          formats/split_decoder.cc formats/tar.cc formats/tar_member.cc formats/tfrecord.cc
          formats/token_layout.cc formats/tokens.cc
          parquet/column_pages.cc parquet/footer.cc parquet/page.cc parquet/page_dictionary.cc
          parquet/page_splitter.cc
  PUBLIC riomaster::io
  PRIVATE absl::strings fmt::fmt isal::isal Snappy::snappy ZLIB::ZLIB zstd::libzstd_shared)
