#include "trace/replay/details/collective_records.hpp"

#include "recording/format/collective_record.hpp"
#include "recording/format/journal.hpp"

namespace opscope::trace {

void read_collective(const recording::Record& record, const RecordedNames& names, SpanContext& context) {
  constexpr size_t kMaxNameBytes = 64;
  const std::string_view bytes = record.bytes();
  if (bytes.size() < sizeof(recording::CollectiveRecord)) return;
  const auto stored = recording::read_struct<recording::CollectiveRecord>(bytes);
  Collective& collective = context.collective;
  collective = {std::string(bytes.substr(sizeof stored, kMaxNameBytes)),
                std::string(names.detail(stored.group)),
                stored.sequence != 0 ? std::optional(stored.sequence) : std::nullopt,
                stored.bytes,
                stored.group_size,
                {}};
  for (auto ranks = names.detail(stored.ranks); ranks.size() >= sizeof(uint32_t); ranks.remove_prefix(sizeof(uint32_t)))
    collective.ranks.push_back(recording::read_struct<uint32_t>(ranks));
  context.details.collective = &collective;
}

}  // namespace opscope::trace
