#include "exporters/formats/arrow.hpp"

#include <algorithm>
#include <cerrno>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "base/background_thread.hpp"
#include "exporters/text/text.hpp"

namespace opscope::exporters {
namespace arrow {
namespace {

constexpr int64_t kNullable = 2;
constexpr size_t kMaxPlainTextBytes = 32 << 20;  // Of one batch.

// What an ArrowSchema or an ArrowArray points to. A reader may move a child out, and release it on its own.
template <typename Node>
struct Owner {
  Owner() = default;
  Owner(const Owner&) = delete;
  Owner& operator=(const Owner&) = delete;
  ~Owner() {
    for (Node& node : nodes) {
      if (node.release != nullptr) node.release(&node);
    }
  }

  void add_child(Node node) { children.push_back(&nodes.emplace_back(node)); }
  void set_dictionary(Node node) { dictionary = &nodes.emplace_back(node); }
  template <typename Cell>
  Cell* add_buffer(size_t count) {
    void* data = memory.emplace_back(count * sizeof(Cell) / sizeof(uint64_t) + 1).data();
    buffers.push_back(data);
    return static_cast<Cell*>(data);
  }

  static Node seal(std::unique_ptr<Owner> owner, Node node) {
    node.n_children = std::ssize(owner->children);
    node.children = owner->children.data();
    node.dictionary = owner->dictionary;
    node.release = [](Node* released) {
      delete static_cast<Owner*>(released->private_data);
      released->release = nullptr;
    };
    node.private_data = owner.release();
    return node;
  }

  std::deque<Node> nodes;
  std::vector<Node*> children;
  Node* dictionary = nullptr;
  std::vector<std::vector<uint64_t>> memory;
  std::vector<const void*> buffers;
};

using SchemaOwner = Owner<ArrowSchema>;
using ArrayOwner = Owner<ArrowArray>;

ArrowSchema field(const char* format, const char* name, std::unique_ptr<SchemaOwner> owner = nullptr) {
  ArrowSchema schema{};
  schema.format = format;
  schema.name = name;
  schema.flags = kNullable;
  return SchemaOwner::seal(owner ? std::move(owner) : std::make_unique<SchemaOwner>(), schema);
}

ArrowSchema schema_of(bool dictionaries) {
  auto all = std::make_unique<SchemaOwner>();
  for (const auto& [name, kind] : kSpanColumns) {
    auto owner = std::make_unique<SchemaOwner>();
    const bool is_coded = kind == ColumnKind::kText && dictionaries;
    if (is_coded) owner->set_dictionary(field("u", ""));
    constexpr std::array kFormats{"l", "l", "b", "u", "tsu:UTC"};
    ArrowSchema column = field(is_coded ? "i" : kFormats.at(static_cast<size_t>(kind)), name, std::move(owner));
    if (kind != ColumnKind::kText && kind != ColumnKind::kOptionalInteger) column.flags = 0;
    all->add_child(column);
  }
  return field("+s", "", std::move(all));
}

ArrowArray array_of(std::unique_ptr<ArrayOwner> owner, size_t length, size_t nulls = 0) {
  ArrowArray array{};
  array.length = static_cast<int64_t>(length);
  array.null_count = static_cast<int64_t>(nulls);
  array.n_buffers = std::ssize(owner->buffers);
  array.buffers = owner->buffers.data();
  return ArrayOwner::seal(std::move(owner), array);
}

template <typename TextAt>
void add_strings(ArrayOwner& owner, size_t count, TextAt text_at) {
  auto* offsets = owner.add_buffer<int32_t>(count + 1);
  for (size_t at = 0; at < count; ++at) offsets[at + 1] = offsets[at] + static_cast<int32_t>(text_at(at).size());
  char* bytes = owner.add_buffer<char>(static_cast<size_t>(offsets[count]));
  for (size_t at = 0; at < count; ++at) std::ranges::copy(text_at(at), bytes + offsets[at]);
}

// Sets a bit for each cell that passes the test, and returns how many do not.
template <typename Test>
size_t add_bits(ArrayOwner& owner, std::span<const int64_t> cells, size_t rows, Test test) {
  auto* bits = owner.add_buffer<uint8_t>(rows / 8 + 1);
  for (size_t at = 0; at < cells.size(); ++at) {
    const bool passes = test(cells[at]);
    bits[at / 8] |= static_cast<uint8_t>(static_cast<unsigned>(passes) << at % 8);
    rows -= passes ? 1 : 0;
  }
  return rows;
}

std::string_view text_in(const SpanBatch::Column& column, int64_t cell) {
  return cell == SpanBatch::kMissing ? std::string_view() : column.texts[static_cast<uint32_t>(cell)];
}

ArrowArray column_array(const SpanBatch::Column& column, ColumnKind kind, size_t first, size_t rows,
                        bool dictionaries) {
  const auto cells = column.cells.empty() ? std::span<const int64_t>() : std::span(column.cells).subspan(first, rows);
  auto owner = std::make_unique<ArrayOwner>();
  size_t nulls = 0;
  if (kind == ColumnKind::kText || kind == ColumnKind::kOptionalInteger) {
    nulls = add_bits(*owner, cells, rows, [](int64_t cell) { return cell != SpanBatch::kMissing; });
  } else {
    owner->buffers.push_back(nullptr);
  }
  if (kind == ColumnKind::kFlag) {
    add_bits(*owner, cells, rows, [](int64_t cell) { return cell != 0; });
  } else if (kind != ColumnKind::kText) {
    std::ranges::copy(cells, owner->add_buffer<int64_t>(rows));
  } else if (dictionaries) {
    std::ranges::transform(cells, owner->add_buffer<int32_t>(rows),
                           [](int64_t cell) { return static_cast<int32_t>(std::max<int64_t>(cell, 0)); });
    auto texts = std::make_unique<ArrayOwner>();
    texts->buffers.push_back(nullptr);
    add_strings(*texts, column.texts.size(), [&](size_t at) { return column.texts[static_cast<uint32_t>(at)]; });
    owner->set_dictionary(array_of(std::move(texts), column.texts.size()));
  } else {
    add_strings(*owner, rows,
                [&](size_t at) { return text_in(column, cells.empty() ? SpanBatch::kMissing : cells[at]); });
  }
  return array_of(std::move(owner), rows, nulls);
}

// A trace pushes its events, and an Arrow reader pulls its batches. So a thread reads the trace, one batch ahead.
class Stream {
 public:
  Stream(std::unique_ptr<TabledTrace> spans, bool dictionaries)
      : spans_(std::move(spans)), dictionaries_(dictionaries) {}
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream() {
    change([&] { is_over_ = true; });
    if (reader_.joinable()) reader_.join();
  }

  ArrowSchema schema() const { return schema_of(dictionaries_); }

  // Returns a released array at the end.
  ArrowArray next() {
    if (!batch_ || sent_ == batch_->rows) take_batch();
    if (!batch_) return {};
    const size_t rows = dictionaries_ ? batch_->rows : rows_that_fit();
    auto owner = std::make_unique<ArrayOwner>();
    owner->buffers.push_back(nullptr);
    for (size_t at = 0; at < kSpanColumns.size(); ++at)
      owner->add_child(column_array(batch_->columns[at], kSpanColumns[at].kind, sent_, rows, dictionaries_));
    sent_ += rows;
    return array_of(std::move(owner), rows);
  }

  std::string error;

 private:
  struct Abandoned {};

  template <typename Change>
  void change(Change make) {
    const std::lock_guard lock(mutex_);
    make();
    changed_.notify_all();
  }

  void read() noexcept {
    std::exception_ptr failure;
    try {
      spans_->table.read([&](std::unique_ptr<SpanBatch> batch) {
        std::unique_lock lock(mutex_);
        changed_.wait(lock, [&] { return !ready_ || is_over_; });
        if (is_over_) throw Abandoned{};
        ready_ = std::move(batch);
        changed_.notify_all();
      });
    } catch (...) {
      failure = std::current_exception();
    }
    change([&] { is_over_ = true, failure_ = failure; });
  }

  void take_batch() {
    batch_.reset();
    if (!reader_.joinable()) reader_ = start_background_thread("opscope-arrow", [this] { read(); });
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return ready_ || is_over_; });
    if (!ready_ && failure_) std::rethrow_exception(failure_);
    batch_ = std::move(ready_);
    sent_ = 0;
    changed_.notify_all();
  }

  // A stack's text can take kilobytes, and plain strings repeat it in every row.
  size_t rows_that_fit() const {
    size_t row = sent_;
    for (size_t bytes = 0; row < batch_->rows && bytes < kMaxPlainTextBytes; ++row) {
      for (const SpanBatch::Column& column : batch_->columns)
        bytes += column.texts.size() == 0 ? 0 : text_in(column, column.cells[row]).size();
    }
    return row - sent_;
  }

  const std::unique_ptr<TabledTrace> spans_;
  const bool dictionaries_;
  std::unique_ptr<SpanBatch> batch_;
  size_t sent_ = 0;  // The rows of `batch_` that the reader has.
  std::thread reader_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::unique_ptr<SpanBatch> ready_;
  bool is_over_ = false;
  std::exception_ptr failure_;
};

template <typename Result, typename Method>
int answer(ArrowArrayStream* stream, Result* out, Method method) noexcept {
  Stream& own = *static_cast<Stream*>(stream->private_data);
  try {
    *out = (own.*method)();
    return 0;
  } catch (const std::exception& failure) {
    own.error = valid_utf8(failure.what());
    return EIO;
  }
}

}  // namespace
}  // namespace arrow

ArrowArrayStream stream_spans(std::unique_ptr<TabledTrace> spans, bool dictionaries) {
  using arrow::Stream;
  return {[](ArrowArrayStream* stream, ArrowSchema* out) { return arrow::answer(stream, out, &Stream::schema); },
          [](ArrowArrayStream* stream, ArrowArray* out) { return arrow::answer(stream, out, &Stream::next); },
          [](ArrowArrayStream* stream) { return static_cast<Stream*>(stream->private_data)->error.c_str(); },
          [](ArrowArrayStream* stream) {
            delete static_cast<Stream*>(stream->private_data);
            stream->release = nullptr;
          },
          new Stream(std::move(spans), dictionaries)};
}

}  // namespace opscope::exporters
