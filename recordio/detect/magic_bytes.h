#pragma once

// Files that are not read, but can be named.

#include <optional>
#include <string_view>

#include "io/file/file.h"

namespace riomaster::recordio {

inline constexpr std::string_view kLfsMagic = "version https://git-lfs";
inline constexpr std::string_view kZipMagic = "PK\x03\x04";
inline constexpr std::string_view kIndexFileMagic = "\x89RIOINDEX";
inline constexpr std::string_view kPicture =
    "a picture: `riomaster pictures FOLDER OUT` packs a folder of them into shards";
inline constexpr std::string_view kSound =
    "a sound file: `tar --sort=name -cf OUT.tar FOLDER` makes a shard, with a sample for each name";
inline constexpr std::string_view kSnappyFile =
    "a snappy file: unpack it. TFRecord is read plain, or in gzip or zlib";

// What the file that starts with `head` is, and what to do with it.
std::optional<std::string_view> KindByMagic(std::string_view head);

// The same for kinds that have no magic.
std::optional<std::string_view> KindByName(std::string_view path);

// The framings of TensorFlow and Hadoop, which have no magic.
bool IsSnappyBlocks(const File& file, std::string_view head);

bool IsPicture(std::string_view head);
bool IsSound(std::string_view head);
// No control characters but those of white space and colours.
bool IsText(std::string_view head);

}  // namespace riomaster::recordio
