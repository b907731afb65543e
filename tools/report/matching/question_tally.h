// Adds up a lane's labelled time for each question on it.
#pragma once

#include <array>
#include <functional>
#include <unordered_map>

#include "tools/report/matching/activities.h"

namespace hpcprof::report {

// Numbers the labels of one rank densely. A site keeps its slot.
class LabelNumbers {
 public:
  explicit LabelNumbers(size_t sites) : sites_(sites) {}

  [[gnu::always_inline]] uint32_t number_of(Label label) {
    if (label < sites_) return static_cast<uint32_t>(label);
    const auto [entry, is_new] = numbers_.try_emplace(label, count());
    if (is_new) others_.push_back(label);
    return entry->second;
  }

  size_t sites() const { return sites_; }
  size_t count() const { return sites_ + others_.size(); }

  Label label_of(size_t number) const {
    return number < sites_ ? number : others_[number - sites_];
  }

  void add_by_label(const std::vector<uint64_t>& by_number, Answers::ByLabel& into) const {
    for (size_t i = 0; i < by_number.size(); ++i) {
      if (by_number[i] > 0) add_to(into[label_of(i)], by_number[i]);
    }
  }

 private:
  const size_t sites_;
  std::vector<Label> others_;
  std::unordered_map<Label, uint32_t> numbers_;
};

// Takes a lane's whole life as labelled pieces, in order. It holds those of one window at a time,
// and adds them to the questions on that window, which may come in any order.
class QuestionTally {
 public:
  QuestionTally(const RankOutline& rank, Interval region, const LabelNumbers& labels,
                const BlockStore& store, ParcelSpan questions)
      : rank_(rank), region_(region), labels_(labels), store_(store), questions_(questions) {
    begin_window();
  }

  struct Piece {
    uint64_t end_ns;
    uint32_t label;
  };

  uint64_t now_ns() const { return now_ns_; }
  uint64_t window_end_ns() const { return window_end_ns_; }

  // Room for so many next pieces, which are not empty and end within the window. `keep_up_to` takes
  // those that were written.
  Piece* room_for(size_t count) {
    if (count_ + count > room_.size()) room_.resize(2 * (count_ + count));
    return &room_[count_];
  }
  void keep_up_to(const Piece* end) {
    count_ = static_cast<size_t>(end - room_.data());
    now_ns_ = end[-1].end_ns;
  }

  // The next piece. It is empty if it ends before the last did.
  [[gnu::always_inline]] void until(uint64_t end_ns, uint32_t label) {
    if (end_ns <= now_ns_) return;
    while (end_ns > window_end_ns_) [[unlikely]] {
        push(window_end_ns_, label);
        end_window();
      }
    push(now_ns_ = end_ns, label);
  }

  void finish(Answers& answers) {
    end_window();
    labels_.add_by_label(in_region_, answers.in_region);
    for (const auto& [account, totals] : accounts_)
      labels_.add_by_label(totals, answers.by_account[account]);
  }

  std::function<void(Interval, Label)> take_piece;  // If it is set, it gets each piece too.

 private:
  static constexpr size_t kBlock = 64;  // Pieces between two rows of `sums_`.

  // A question whose first piece has been found.
  struct Asked {
    uint64_t begin_ns, end_ns;
    size_t piece;
    uint64_t* totals;
  };

  [[gnu::always_inline]] void push(uint64_t end_ns, uint32_t label) {
    if (count_ == room_.size()) [[unlikely]] {
      room_.resize(2 * count_);
    }
    new (&room_[count_++]) Piece{end_ns, label};
  }

  void begin_window() {
    const uint64_t begin_ns = window_ > 0 ? window_end_ns_ : 0;
    window_end_ns_ = window_ < rank_.window_ends.size() ? rank_.window_ends[window_] : kUnbounded;
    count_ = 0;
    push(begin_ns, 0);  // It only says where the next one begins.
    sums_.clear();
  }

  [[gnu::noinline]] void end_window() {
    pieces_ = std::span(room_).first(count_);
    for (size_t i = 1; take_piece && i < count_; ++i)
      take_piece({pieces_[i - 1].end_ns, pieces_[i].end_ns}, labels_.label_of(pieces_[i].label));
    const Interval window{pieces_.front().end_ns, pieces_.back().end_ns};
    in_region_.resize(labels_.count());
    add_all(window.clip(region_), in_region_.data());
    const uint64_t address = RankWindow::address(
        questions_.empty() ? 0 : RankWindow::rank_of(questions_.front().address), window_);
    std::array<std::pair<uint64_t, uint64_t*>, 16> recent{};
    size_t near = 1;
    for (ParcelReader<Question> questions(store_, parcels_in(questions_, address, address));
         questions; questions.next_block()) {
      // All of a block's searches come before its sums, whose stores they might wait for.
      std::array<Asked, ColumnBlock<Question>::kMaxRecords> asked;
      Asked* next = asked.data();
      for (const Question& question : questions.block()) {
        auto& [account, totals] = recent[hash_slot(question.account, 4)];
        if (totals == nullptr || account != question.account) [[unlikely]] {
          std::vector<uint64_t>& all = accounts_[account = question.account];
          all.resize(labels_.count());
          totals = all.data();
        }
        const Interval span =
            window.clip({question.begin_ns, question.begin_ns + question.length_ns});
        if (span.length() > 0)
          *next++ = {span.begin_ns, span.end_ns, near = piece_at(span.begin_ns, near), totals};
      }
      for (const Asked& one : std::span(asked.data(), next)) add(one, true);
    }
    ++window_;
    begin_window();
  }

  [[gnu::always_inline]] void add(Asked asked, bool may_skip) {
    const Piece* piece = &pieces_[asked.piece];
    const size_t far = asked.piece + 2 * kBlock + in_region_.size();
    if (may_skip && far < pieces_.size() && pieces_[far].end_ns < asked.end_ns) [[unlikely]] {
      return add_by_blocks({asked.begin_ns, asked.end_ns}, asked.totals);
    }
    for (; piece->end_ns < asked.end_ns; ++piece)
      asked.totals[piece->label] += piece->end_ns - std::exchange(asked.begin_ns, piece->end_ns);
    asked.totals[piece->label] += asked.end_ns - asked.begin_ns;
  }

  void add_all(Interval span, uint64_t* totals) {
    if (span.length() > 0)
      add({span.begin_ns, span.end_ns, piece_at(span.begin_ns, 1), totals}, false);
  }

  // So that a long wait costs no more than a short one.
  [[gnu::noinline]] void add_by_blocks(Interval span, uint64_t* totals) {
    const size_t labels = labels_.count();
    if (sums_.empty()) {
      std::vector<uint64_t> sum(labels);
      for (size_t i = 0; i < pieces_.size(); ++i) {
        if (i > 0) sum[pieces_[i].label] += pieces_[i].end_ns - pieces_[i - 1].end_ns;
        if (i % kBlock == 0) sums_.insert(sums_.end(), sum.begin(), sum.end());
      }
    }
    const size_t first = piece_at(span.begin_ns, 1) / kBlock + 1,
                 last = (piece_at(span.end_ns - 1, 1) - 1) / kBlock;
    for (size_t label = 0; label < labels; ++label) {
      totals[label] += sums_[last * labels + label] - sums_[first * labels + label];
    }
    add_all({span.begin_ns, pieces_[first * kBlock].end_ns}, totals);
    add_all({pieces_[last * kBlock].end_ns, span.end_ns}, totals);
  }

  // The search widens from `near`, since a question usually lies near the one before.
  [[gnu::always_inline]] size_t piece_at(uint64_t time_ns, size_t near) const {
    size_t low = near, high = near;
    for (size_t step = 2; pieces_[high].end_ns <= time_ns; step *= 2) {
      low = high + 1;
      high = std::min(high + step, pieces_.size() - 1);
    }
    for (size_t step = 2; pieces_[low - 1].end_ns > time_ns; step *= 2) {
      high = low - 1;
      low -= std::min(step, low - 1);
    }
    while (high - low > 4) {
      const size_t middle = (low + high) / 2;
      pieces_[middle].end_ns <= time_ns ? low = middle + 1 : high = middle;
    }
    while (pieces_[low].end_ns <= time_ns) ++low;
    return low;
  }

  const RankOutline& rank_;
  const Interval region_;
  const LabelNumbers& labels_;
  const BlockStore& store_;
  const ParcelSpan questions_;
  uint64_t now_ns_ = 0, window_ = 0, window_end_ns_ = 0;
  std::vector<Piece> room_ = std::vector<Piece>(1024);
  size_t count_ = 0;
  std::span<const Piece> pieces_;  // While their window is being answered.
  std::vector<uint64_t> sums_;     // By block and label: the time up to the end of its first piece.
  std::vector<uint64_t> in_region_;  // Like each account's, by label.
  std::unordered_map<uint64_t, std::vector<uint64_t>> accounts_;
};

}  // namespace hpcprof::report
