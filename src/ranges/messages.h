// What ranks say to each other. Rank 0, the leader, has the whole ledger. Every other rank sends it a report
// and waits for the reply before it sends another, so sends cannot deadlock and nothing is left in flight.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ranges/crew.h"
#include "ranges/wire.h"

namespace longhaul::ranges {

// An archive is a Writer or a Reader.
template <class Archive, class... Fields>
void pass_fields(Archive& archive, Failure& cause, Fields&... fields) {
  archive(cause.status);
  archive(cause.message);
  archive(cause.cuda_error);
  (archive(fields), ...);
}

struct Report {
  std::string identity;  // In the first.
  CrewStats stats;
  std::vector<Finished> finished;
  Interval returned;  // More than the rank can use, now that its work has become slower.
  Index held;         // Leased, and not yet begun.
  Index wanted;
  bool is_last = false;
  Failure cause = {LONGHAUL_OK};

  template <class Archive>
  void pass_through(Archive& archive) {
    pass_fields(archive, cause, identity, stats, finished, returned, held, wanted, is_last);
  }
};

struct Reply {
  enum class Order : std::uint8_t { Work, Halt, Leave };

  Order order = Order::Work;
  Interval lease;
  longhaul_range_progress progress{};
  Failure cause = {LONGHAUL_OK};
  std::string value;  // With Leave, if there is no cause.

  template <class Archive>
  void pass_through(Archive& archive) {
    pass_fields(archive, cause, order, lease, progress, value);
  }
};

constexpr std::uint32_t kMessageVersion = 1;

inline tl::unexpected<Failure> lost_contact(std::string_view what) {
  return tl::unexpected(Failure{LONGHAUL_ERROR_INTERNAL, fmt::format("the ranks lost contact: {}", what)});
}

template <class Message>
Outcome<> send(const longhaul_cluster& cluster, int to, Message message) {
  Writer writer;
  writer(kMessageVersion);
  message.pass_through(writer);
  if (cluster.send(to, writer.bytes.data(), writer.bytes.size(), cluster.user) == 0) return {};
  return lost_contact(fmt::format("cannot send to rank {}", to));
}

// The sender, if a message has come.
template <class Message>
Outcome<std::optional<int>> receive(const longhaul_cluster& cluster, Message& message) {
  int32_t from = 0;
  const void* bytes = nullptr;
  std::uint64_t count = 0;
  const int32_t found = cluster.receive(&from, &bytes, &count, cluster.user);
  if (found == 0) return std::nullopt;
  if (found < 0 || from < 0 || from >= cluster.ranks) return lost_contact("cannot receive");
  Reader reader({static_cast<const char*>(bytes), count});
  std::uint32_t version = 0;
  reader(version);
  if (version == kMessageVersion) message.pass_through(reader);
  if (version == kMessageVersion && reader.is_whole()) return from;
  return lost_contact(fmt::format("rank {} has another version of longhaul", from));
}

}  // namespace longhaul::ranges
