// The order in which the steps of a batch are taken. Sequences are sorted longest first, and a
// reverse direction counts from each sequence's own end, so the sequences that are still running
// are always a prefix. No padding is visited and no data is moved.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "core/arena.h"
#include "core/rnn_problem.h"

namespace recurra::cpu {

struct Sequence {
  int64_t index;
  int64_t length;
};

// Consecutive turns whose rows go through one product.
struct Chunk {
  Range turns;
  int64_t rows = 0;
};

// Sequences that take their turns together, in one direction. Turn 0 is a member's first step, or
// in reverse its last.
struct Bundle {
  std::span<const Sequence> members;
  bool reverse;
  const int64_t* step_rows;  // of a packed batch; else null
  SequenceView resets;

  int64_t size() const { return std::ssize(members); }
  int64_t turns() const { return members.front().length; }

  int64_t running(int64_t turn) const {
    if (members.back().length > turn) return size();
    const auto runs = [turn](const Sequence& member) { return member.length > turn; };
    return std::partition_point(members.begin(), members.end(), runs) - members.begin();
  }

  Place place(int64_t member, int64_t turn) const {
    const int64_t step = reverse ? members[member].length - 1 - turn : turn;
    return {step, step_rows == nullptr ? step : step_rows[step], members[member].index};
  }

  // Whether a member begins this turn from a zero state. The mark is on the later step in time.
  bool restarts(int64_t member, int64_t turn) const {
    if (!resets || (reverse && turn == 0)) return false;
    return *resets.row(place(member, reverse ? turn - 1 : turn)).data != std::byte{0};
  }

  Chunk chunk_from(int64_t first_turn, int64_t most_rows) const;
  Chunk chunk_until(int64_t end_turn, int64_t most_rows) const;
};

class Schedule {
 public:
  Schedule(Arena& arena, const BatchShape& shape, int groups);

  void fill(const RnnProblem& problem);

  // Calls `body` with each bundle of a group. `members` is room for `bundle_size` of them.
  template <class Body>
  void for_each_bundle(int group, bool reverse, Sequence* members, int64_t bundle_size,
                       const Body& body) const {
    for (int64_t first = 0;; first += bundle_size) {
      const int64_t count = copy_members(group, {first, first + bundle_size}, members);
      if (count == 0) return;
      body(Bundle{{members, members + count}, reverse, step_rows_, resets_});
    }
  }

  // Calls `body` with one of `parts` shares of the valid steps, in no set order.
  template <class Body>
  void for_each_place(int part, int parts, const Body& body) const {
    const Bundle all{{sorted_, sorted_ + shape_.batch_size}, false, step_rows_, {}};
    for (int64_t step = 0; all.size() > 0 && step < all.turns(); ++step) {
      const Range members = Range{0, all.running(step)}.part(part, parts);
      for (int64_t member = members.begin; member < members.end; ++member)
        body(all.place(member, step));
    }
  }

  // Zeroes one of `parts` shares of the rows that lie past their sequence's length.
  void clear_padding(const SequenceView& view, int64_t width, int part, int parts) const;

 private:
  int64_t copy_members(int group, Range ranks, Sequence* members) const;

  const BatchShape& shape_;
  int groups_;
  Sequence* sorted_;
  int64_t* step_rows_;
  SequenceView resets_;
  bool ragged_ = false;
};

}  // namespace recurra::cpu
