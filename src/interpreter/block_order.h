#pragma once

#include <vector>

#include "ptx/ir.h"

namespace longhaul::interpreter {

// The reachable blocks, entry first, with each loop in one piece and every other edge pointing forwards.
//
// A warp runs its lanes with the lowest program counter first. In this order, lanes that reach a join or
// leave a loop therefore wait there for the others, wherever the compiler put the cold code.
std::vector<ptx::BlockId> convergence_order(const ptx::Function& function);

// False if the block ends in an unguarded branch, return, exit or trap.
bool falls_through(const ptx::Block& block);

}  // namespace longhaul::interpreter
