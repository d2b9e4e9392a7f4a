#pragma once

// Where a file's tokens are: raw, or after the header of NumPy or llm.c, or as Megatron's index
// beside it says.

#include <cstdint>
#include <string>
#include <string_view>

#include "io/file/file.h"

namespace riomaster::recordio {

struct TokenType {
  std::string_view name;
  std::string_view short_name;
  std::string_view numpy;
  int megatron;
  uint64_t bytes;
};

struct TokenRequest {
  uint64_t stride;
  const TokenType* type;  // Null if the file is to say.
  bool rows;              // Whether a record is a row of `stride` tokens, and no window.
};

// Takes "N", "N:TYPE" and "N:TYPE:rows".
StatusOr<TokenRequest> ParseTokenRequest(std::string_view text);

// Whether to look for Megatron's .idx. Once a file is recognised, that has nothing more to say.
enum class Beside : uint8_t { kLook, kKnown };

struct TokenLayout {
  uint64_t stride;
  const TokenType* type;
  uint64_t offset;
  uint64_t tokens;
  bool rows;  // As TokenRequest::rows.

  uint64_t windows() const { return rows || tokens == 0 ? tokens / stride : (tokens - 1) / stride; }
  std::string variant() const;  // "N:TYPE" or "N:TYPE:rows"
};

// A file that is not as long as its header says is an error.
StatusOr<TokenLayout> LayoutOfTokens(const File& file, std::string_view request,
                                     Beside beside = Beside::kLook);

}  // namespace riomaster::recordio
