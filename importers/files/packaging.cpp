#include "importers/files/packaging.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <vector>

#include "base/short_text.hpp"
#include "base/text.hpp"
#include "trace/inputs/file_names.hpp"

namespace opscope::importers {
namespace packaging {
namespace {

struct Signature {
  std::string_view magic;
  std::string_view name;
  std::string_view command;
  bool is_archive = false;
};

constexpr std::string_view kZipMagic = "PK\x03\x04";
constexpr auto kSignatures = std::to_array<Signature>({
    {kZipMagic, "zip", "unzip", true},
    {"7z\xbc\xaf\x27\x1c", "7z", "7z x", true},
    {"Rar!\x1a\x07", "RAR", "unrar x", true},
    {"\xfd\x37zXZ", "xz", "xz -d"},
    {"BZh", "bzip2", "bzip2 -d"},
    {"\x04\x22\x4d\x18", "LZ4", "lz4 -d"},
    {"LZIP", "lzip", "lzip -d"},
    {"\x1f\x9d", "compress", "gzip -d"},
    // Input has already removed one layer of gzip or zstd, so these two mean a second layer.
    {"\x1f\x8b", "gzip twice", "gzip -d"},
    {"\x28\xb5\x2f\xfd", "zstd twice", "zstd -d"},
});

constexpr size_t kTarBlockBytes = 512;
// Listing an archive stops after this many bytes that are not traces, so that a large data set costs little time.
constexpr uint64_t kMaxListedBytes = 16 << 20;

bool starts_as_tar(Input& input) { return input.require(kTarBlockBytes) && input.window().substr(257, 5) == "ustar"; }

struct Member {
  std::string name;
  uint64_t size;
};

std::string_view up_to_zero(std::string_view field) { return field.substr(0, field.find('\0')); }

// GNU and POSIX tar both store a long file name in an extra member, just before the member that it belongs to.
std::string long_name_in(char type, std::string_view content) {
  if (type == 'L') return std::string(up_to_zero(content));
  constexpr std::string_view kKey = " path=";
  const size_t at = type == 'x' ? content.find(kKey) : content.npos;
  return at != content.npos ? std::string(content.substr(at + kKey.size(), content.find('\n', at) - at - kKey.size()))
                            : "";
}

std::vector<Member> list_tar(Input& input) {
  std::vector<Member> members;
  std::string long_name;
  for (uint64_t other_bytes = 0; starts_as_tar(input);) {
    input.require(8 * kTarBlockBytes);
    const std::string_view header = input.window();
    const std::string_view digits = header.substr(124, 11);
    const uint64_t size = parse_number<uint64_t>(digits, 8).value_or(kMaxListedBytes);
    const std::string name = long_name.empty() ? std::string(up_to_zero(header.substr(0, 100))) : long_name;
    long_name = long_name_in(header[156], header.substr(kTarBlockBytes, size));
    if (header[156] == '0' || header[156] == '\0') members.push_back({name, size});
    uint64_t left = (1 + (size + kTarBlockBytes - 1) / kTarBlockBytes) * kTarBlockBytes;
    if (!trace::may_be_named_as_trace(name) && (other_bytes += left) > kMaxListedBytes) break;
    while (left > 0 && input.require(1)) {
      const size_t part = std::min<uint64_t>(left, input.window().size());
      input.consume(part);
      left -= part;
    }
  }
  return members;
}

// Reads the central directory at the end of the zip file.
std::vector<Member> list_zip(const std::string& path) {
  constexpr size_t kSizeOffset = 24;
  constexpr size_t kNameSizeOffset = 28;
  constexpr size_t kNameOffset = 46;
  const File file(path, O_RDONLY | O_NONBLOCK);
  std::string tail(std::min<uint64_t>(file.size(), 1 << 20), '\0');
  std::vector<Member> members;
  if (!file.read_at(file.size() - tail.size(), tail.data(), tail.size())) return members;
  for (size_t at = 0; (at = tail.find("PK\x01\x02", at)) != tail.npos && at + kNameOffset <= tail.size(); ++at) {
    members.push_back({tail.substr(at + kNameOffset, word_at<uint16_t>(&tail[at + kNameSizeOffset])),
                       word_at<uint32_t>(&tail[at + kSizeOffset])});
  }
  return members;
}

bool is_named_as_weights(std::string_view name) {
  const auto is_ending = [&](auto ending) { return name.ends_with(ending); };
  return std::ranges::any_of(std::array{".pt", ".pth", ".bin", ".ckpt", ".safetensors", ".pkl", ".distcp"}, is_ending);
}

}  // namespace
}  // namespace packaging

bool is_named_as_archive(std::string_view path) {
  const auto is_ending = [&](auto ending) { return trace::without_compression_ending(path).ends_with(ending); };
  return std::ranges::any_of(std::array{".tar", ".tgz", ".tzst", ".txz", ".tbz2", ".zip", ".7z", ".rar"}, is_ending);
}

std::optional<Packaging> packaging_of(Input& input) {
  const auto archive = [](std::string_view name, std::string_view command) {
    return Packaging{
        true, fmt::format("is a {} archive; unpack it with `{}`, and give opscope the unpacked folder or files", name,
                          command)};
  };
  if (packaging::starts_as_tar(input)) return archive("tar", "tar xf");
  for (const packaging::Signature& known : packaging::kSignatures) {
    if (!input.window().starts_with(known.magic)) continue;
    if (known.is_archive) return archive(known.name, known.command);
    if (is_named_as_archive(input.path())) return archive("tar", "tar xf");
    return Packaging{false,
                     fmt::format("is compressed with {}, and opscope reads only gzip and zstd; run `{}` on it first",
                                 known.name, known.command)};
  }
  return std::nullopt;
}

bool may_hold_other_traces(Input& archive) {
  // torch.save and NumPy also write zip files, but with other extensions.
  if (!is_named_as_archive(archive.path())) return false;
  const std::vector<packaging::Member> members = archive.window().starts_with(packaging::kZipMagic)
                                                     ? packaging::list_zip(archive.path())
                                                     : packaging::list_tar(archive);
  // In an archive with model weights, a JSON file is usually the model's configuration.
  const bool has_weights = std::ranges::any_of(members, packaging::is_named_as_weights, &packaging::Member::name);
  const std::filesystem::path folder = std::filesystem::path(archive.path()).parent_path();
  return members.empty() || std::ranges::any_of(members, [&](const packaging::Member& member) {
           const std::string& name = member.name;
           std::error_code ignored;
           const std::string_view base = trace::base_name(name);
           return (has_weights ? trace::is_named_as_trace(name) : trace::may_be_named_as_trace(name)) &&
                  !base.starts_with('.') && std::filesystem::file_size(folder / base, ignored) != member.size;
         });
}

}  // namespace opscope::importers
