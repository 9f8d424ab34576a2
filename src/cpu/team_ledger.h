// Decides whether a stream's next step goes to its planned team, or runs on the caller alone.
//
// A step may be shorter than it takes to wake a pool, and a pool that shares its cores with another
// process can stall for a whole time slice. No planner can foresee either, so the ledger keeps
// account of the time that the team has saved, and sets it aside when it is in debt. The results'
// bits do not depend on the choice.
#pragma once

#include <algorithm>
#include <utility>

namespace recurra::cpu {

class TeamLedger {
 public:
  bool uses_team() const { return uses_team_; }

  // Takes the time of `steps` steps that ran as uses_team() said.
  void record(double microseconds, double steps) {
    if (uses_team_) {
      credit_ = std::min(credit_ + alone_ * steps - microseconds, kMostCredit);
      if (credit_ == kMostCredit) most_debt_ = kLeastDebt;
      if (credit_ >= 0) return;
      // A new thread often stalls once, before it has a core. Only repeated stalls count in full.
      uses_team_ = false;
      if (credit_ < -most_debt_) credit_ = -std::exchange(most_debt_, 4 * most_debt_);
      return;
    }
    // The lesser of two, since either may have been interrupted.
    alone_ =
        latest_alone_ > 0 ? std::min(latest_alone_, microseconds / steps) : microseconds / steps;
    latest_alone_ = microseconds / steps;
    credit_ += microseconds * kShareForTrials;
    uses_team_ = credit_ >= kTrialCredit;
  }

 private:
  // In microseconds. A trial may lose enough to wake the pool and warm its caches, and a team that
  // has been winning survives one time slice.
  static constexpr double kTrialCredit = 300;
  static constexpr double kMostCredit = 10'000;
  static constexpr double kLeastDebt = 100;
  static constexpr double kFirstTimeAlone = 200;
  // Trials of a team that never pays cost this share of the time.
  static constexpr double kShareForTrials = 1.0 / 64;

  bool uses_team_ = false;
  double credit_ = kTrialCredit - kFirstTimeAlone * kShareForTrials;
  double most_debt_ = kLeastDebt;
  double alone_ = 0;  // one step's time without the team
  double latest_alone_ = 0;
};

}  // namespace recurra::cpu
