// Turns the bytes of a section into a list of records of one size, and back.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace longhaul::machine_code {

// Bytes after the last whole record are left out.
template <class Record>
std::vector<Record> records_in(std::string_view bytes) {
  std::vector<Record> records(bytes.size() / sizeof(Record));
  if (!records.empty()) bytes.copy(reinterpret_cast<char*>(records.data()), records.size() * sizeof(Record));
  return records;
}

template <class Record>
std::string bytes_of(const Record& record) {
  return {reinterpret_cast<const char*>(&record), sizeof record};
}

template <class Record>
std::string bytes_of(const std::vector<Record>& records) {
  std::string bytes;
  for (const Record& record : records) bytes += bytes_of(record);
  return bytes;
}

}  // namespace longhaul::machine_code
