// The quoted paths of `.file`, which compilers write with C's escapes.
#pragma once

#include <string>
#include <string_view>

namespace longhaul::ptx::syntax {

std::string decode_string(std::string_view literal);

// Plain ASCII with no inner quote, since ptxas accepts nothing else.
std::string encode_string(std::string_view text);

}  // namespace longhaul::ptx::syntax
