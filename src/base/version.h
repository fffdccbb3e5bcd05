#pragma once

#include <string_view>

namespace longhaul {

std::string_view version();

}  // namespace longhaul
