// What the generator's statements share.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "differential/generator/generator.h"
#include "differential/generator/writer.h"
#include "differential/harness/random.h"

namespace longhaul::differential {

// The threads that are sure to run a statement together, less those that have exited. Narrowest first.
enum class Team : std::uint8_t { Thread, Lanes, Warps, Block };

enum class Meetings : std::uint8_t {
  InTeams,
  // There are no teams, and only one kind of meeting, so each thread's n-th pairs with every other's n-th
  // wherever they are in the code.
  BarriersAnywhere,
  VotesAnywhere,
};

// Arrays in shared memory. Each kind of exchange has its own, so that one may nest in another.
enum class Tile : std::uint8_t { Block, Warps, Lanes, Private };

// The size of each array that only one thread uses, in whichever state space.
constexpr unsigned kPrivateBytes = 16;
constexpr unsigned kBlobBytes = 32;
constexpr unsigned kTableWords = 8;
// The words that the parameter `blob` starts with: 1.1 as a float at byte 0, and as a double at byte 8.
constexpr const char* kBlobArguments = "1066192077,7,2576980378,1072798105";

enum class Convention : std::uint8_t { Parameters, Registers, Structure };

struct Callee {
  std::string name;
  Team team = Team::Thread;
  Convention convention = Convention::Parameters;
  unsigned budget = 0;
};

struct Program {
  Program(std::uint64_t seed, Rounding wanted) : random(seed), rounding(wanted) {}

  Random random;
  Rounding rounding;
  std::array<unsigned, 3> grid = {1, 1, 1};
  std::array<unsigned, 3> block = {1, 1, 1};
  unsigned threads = 1;  // In a block.

  Meetings meetings = Meetings::InTeams;
  std::string roaming_meeting;  // The one opcode of a kernel that does not meet in teams.
  bool is_independent = false;  // Threads never meet, so that blocks can be batched.
  bool keeps_step = false;      // Loops seldom diverge, so that warps can often suspend as one.
  bool has_exits = false;
  bool has_tiles = false;
  bool has_loops = true;
  bool has_long_loop = false;
  std::uint64_t enabled_statements = 0;  // One bit for each kind, so that kernels differ in character.

  std::array<std::string, 4> tiles;  // The address of each Tile.
  unsigned next_barrier = 1;
  int statements_left = 0;
  unsigned function_count = 0;
  std::vector<Callee> callees;  // Finished ones only, so that calling one cannot close a cycle.
  std::string definitions;      // Functions and call tables, each after all that it names.
};

struct Scope {
  Team team = Team::Thread;
  std::string mask = "-1";  // The team's lanes in this warp.
  // For Team::Warps: its barrier, and its threads.
  unsigned barrier = 0, first_thread = 0, thread_count = 0;

  std::vector<std::string> uniform;  // 32-bit registers that are equal across the team.
  std::vector<std::string> escapes;  // Labels that the whole team may jump to.
  unsigned budget = 1;               // Roughly the statements that a thread may execute here.
  unsigned depth = 0;

  // For a part that runs `times` times, or is one of that many.
  Scope share(unsigned times) const;
  Scope alone() const;
};

struct Value {
  std::string name;
  std::size_t kind = 0;
};

// One kernel or function while it is written.
struct Routine : Writer {
  explicit Routine(Program& owner) : program(owner), random(owner.random) {}

  Program& program;
  Random& random;
  bool is_kernel = false;

  std::string hash;    // 32 bits that all of the thread's work is stirred into.
  std::string thread;  // Its linear index in the block.
  std::string output;  // The global address of its two output words.
  std::vector<Value> values;
  std::vector<std::string> pointers;  // Generic addresses of private arrays.
  std::string frame;                  // Its own private array in local memory, if any.
};

// values.cpp
void stir(Routine& r, const Term& word);
std::string linear_index(Routine& r, const std::string& index, const std::string& extent);
void create_values(Routine& r);
void stir_values(Routine& r);
// Below `limit`, and equal across the scope's team.
std::string number(Routine& r, const Scope& scope, unsigned limit);
// A guard that is equal across the team, and holds about once in `odds` times.
std::string condition(Routine& r, const Scope& scope, unsigned odds = 2);
std::string negated(const std::string& guard);

// memory.cpp
std::string tile_word(Routine& r, Tile tile, const Term& index);
void create_frame(Routine& r);
void create_private_tile(Routine& r);
void stir_private_memory(Routine& r);

// teams.cpp: the scope of a statement's branches, for the same team or a random narrower one.
Scope narrow(Routine& r, const Scope& scope);

// statements.cpp
void statement(Routine& r, const Scope& scope);
void sequence(Routine& r, const Scope& scope);

}  // namespace longhaul::differential
