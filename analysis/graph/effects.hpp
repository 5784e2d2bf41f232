// Works out how some changes affect each place of one process.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "analysis/graph/change.hpp"
#include "analysis/graph/timeline.hpp"

namespace opscope::analysis {

// The same place can be affected differently, depending on what a piece there is.
enum PieceUse : uint8_t { kIssuing = 1, kAfterWait = 2 };
inline constexpr size_t kPieceUses = 4;

// A product that reaches less than this share of what the device can do with its sizes is slow.
inline constexpr double kSlowProductShare = 0.25;
// Returns that share for a product, or nothing if the device is unknown or the product is too short to judge.
std::optional<double> share_of_peak(const Timeline& timeline, const Product& product);

// How much of each place's time one change reaches.
class Reach {
 public:
  Reach(const Timeline& timeline, const Change& change);

  double share_at(PlaceId id, uint8_t use) const;
  // The share of the time in which the DataLoader's workers fetch data.
  double share_in_workers() const;
  std::vector<LooseScope> loose_scopes() const;
  // Whether the pattern names a model, and it is unknown which modules belong to that.
  bool misses_submodules() const { return matches_model_ && !covers_modules_; }
  bool reaches_function() const { return std::ranges::count(stacks_, true) > 0; }

 private:
  double share_of_host_time(PlaceId id, uint8_t use) const;
  double share_of_work(const Place& place) const;
  double sampled_share(PlaceId place, uint8_t use) const;
  std::vector<bool> stacks_reached(const trace::Samples& samples) const;
  bool matches(std::string_view name) const;
  bool matches_place(const Place& place) const;

  const Timeline& timeline_;
  const Change& change_;
  std::vector<bool> places_;  // Whether the pattern matches the place, or one around it.
  std::vector<bool> stacks_;
  bool matches_model_ = false;
  bool covers_modules_ = false;
};

// The share of its time that each place keeps under all the changes together.
class Effects {
 public:
  // Budgets must have been turned into shares. With no change, this also serves places that are added later.
  Effects(const Timeline& timeline, std::span<const Change> changes);

  double kept_at(PlaceId place, uint8_t use = 0) {
    if (changes_.empty()) return 1;
    double& kept = kept_[place * kPieceUses + use];
    return kept >= 0 ? kept : kept = compute(place, use);
  }
  bool removes_wait_at(PlaceId place) const;
  std::span<const Change> changes() const { return changes_; }
  const Reach& reach(size_t change) const { return reaches_[change]; }
  double kept_in_workers() const { return kept_in_workers_; }
  bool removes(Change::Target target) const { return (targets_ >> static_cast<unsigned>(target) & 1) != 0; }
  // Whether the other ranks no longer wait for this one.
  bool is_ignored() const { return is_ignored_; }

 private:
  [[gnu::noinline]] double compute(PlaceId place, uint8_t use) const;

  std::span<const Change> changes_;
  std::vector<Reach> reaches_;
  std::vector<double> kept_;
  double kept_in_workers_ = 1;
  uint32_t targets_ = 0;
  bool is_ignored_ = false;
};

}  // namespace opscope::analysis
