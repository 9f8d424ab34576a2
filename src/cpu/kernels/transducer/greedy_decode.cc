// Greedy decoding, a token at a time and not a frame at a time. Each utterance of a bundle skips
// its own blanks; once most have found a token, those step the predictor together. So the predictor
// runs once for each token, and both products are tall.
#include <algorithm>
#include <atomic>
#include <cmath>

#include "cpu/kernels/transducer/joint_rows.h"
#include "cpu/kernels/transducer/passes.h"
#include "cpu/kernels/transducer/predictor.h"

namespace recurra::cpu::RECURRA_ISA {
namespace {

// So few rows cost what one does, as the weights' trip from the cache sets the time. A search with
// fewer utterances than this tries their next frames too.
constexpr int64_t kFreeRows = 3;

struct Progress {
  int64_t utterance;
  int64_t frames;
  int64_t frame;
  int64_t symbols;  // in this frame
  int64_t count;
};

template <class T>
struct Choice {
  T logit;
  int64_t token;

  // As in PyTorch's argmax, the first of equals wins, and NaN is the largest.
  void consider(T later_logit, int64_t later_token) {
    if (later_logit <= logit || std::isnan(logit)) return;
    *this = {later_logit, later_token};
  }
};

// The counts that a crew's leader shows the others.
struct Tally {
  int64_t searching;  // slots that have yet to find their next token
  int64_t trials;     // rows of the joint that they try next
  int64_t emitted;    // slots that have found it
};

template <class T>
class DecoderPass {
 public:
  DecoderPass(Arena& arena, const DecoderProblem& problem, const DecoderPlan& plan)
      : problem_(problem),
        plan_(plan),
        crew_size_(plan.splits_batch ? 1 : plan.team.wanted),
        output_(arena, 1, problem.vocabulary, problem.width),
        predictor_(arena, problem, plan.bundle_size, crew_size_, plan.weights_in_place),
        bundles_(arena, *this, plan.splits_batch ? plan.team.wanted : 1) {
    output_.bind(problem.inputs.weight, problem.inputs.bias, plan.weights_in_place);
  }

  void run(const recurra_decoder_outputs& outputs) const {
    const int64_t count = ceil_div(problem_.batch_size, plan_.bundle_size);
    const auto bundle = [&](int64_t index) {
      return Range{0, problem_.batch_size}.part(index, count);
    };
    std::atomic<int64_t> next = 0;
    run_team(plan_.team, [&](Worker& worker) {
      const Crew everyone{worker.index, worker.count, worker.everyone};
      output_.prepare(everyone.blocks_of(output_));
      predictor_.prepare(everyone);
      worker.everyone.meet();
      if (!plan_.splits_batch) {
        for (int64_t index = 0; index < count; ++index) {
          decode(everyone, bundles_[0], bundle(index), outputs);
        }
        return;
      }
      Barrier alone(nullptr, 1, 0);
      for (int64_t index = next++; index < count; index = next++) {
        decode({0, 1, alone}, bundles_[worker.index], bundle(index), outputs);
      }
    });
  }

 private:
  struct Bundle {
    Bundle(Arena& arena, const DecoderPass& pass)
        : predictor(arena, pass.predictor_), tally(arena.take<Tally>(1)) {
      const int64_t slots = pass.plan_.bundle_size;
      const int64_t trials = std::max(slots, kFreeRows);
      progress = arena.take<Progress>(slots);
      searching = arena.take<int64_t>(slots);
      emitted = arena.take<int64_t>(slots);
      tokens = arena.take<int64_t>(slots);
      joint = take_rows<T>(arena, trials, pass.problem_.width);
      logits = take_rows<T>(arena, trials, pass.problem_.vocabulary);
      choices = {arena.take<Choice<T>>(pass.crew_size_, trials), trials};
    }

    // The frames that a searching slot tries.
    int64_t window(const Progress& at) const {
      return std::min(std::max<int64_t>(kFreeRows / tally->searching, 1), at.frames - at.frame);
    }

    typename Predictor<T>::Buffers predictor;
    Tally* tally;
    Progress* progress;
    int64_t* searching;
    int64_t* emitted;
    int64_t* tokens;  // of the slots that emitted
    Rows<T> joint, logits;
    Rows<Choice<T>> choices;  // by worker, then trial
  };

  // The leader keeps the books while the others wait at a barrier.
  void decode(const Crew& crew, const Bundle& bundle, Range utterances,
              const recurra_decoder_outputs& outputs) const {
    const bool leads = crew.index == 0;
    if (leads) begin(bundle, utterances);
    while (true) {
      crew.barrier.meet();
      const Tally tally = *bundle.tally;
      if (tally.trials > 0) {
        try_frames(crew, bundle, tally.trials);
        crew.barrier.meet();
        if (leads) take_choices(crew, bundle, outputs);
      } else if (tally.emitted == 0) {
        break;
      } else {
        predictor_.advance(crew, bundle.predictor, {bundle.emitted, bundle.tokens, tally.emitted});
        if (leads) resume_search(bundle);
      }
    }
    crew.barrier.meet();  // All have read the tally.
    for (int64_t slot = 0; leads && slot < utterances.size(); ++slot) {
      const Progress& at = bundle.progress[slot];
      predictor_.store(bundle.predictor, slot, outputs.state, at.utterance);
      *native<int64_t>(row_view(outputs.counts).from(at.utterance)) = at.count;
    }
  }

  // Every slot starts as if it had just emitted the start token, which a given state has taken.
  void begin(const Bundle& bundle, Range utterances) const {
    const RowView lengths = row_view(problem_.inputs.encoded_lengths);
    for (int64_t slot = 0; slot < utterances.size(); ++slot) {
      const int64_t utterance = utterances.begin + slot;
      bundle.progress[slot] = {utterance, lengths ? lengths.integer(utterance) : problem_.frames};
      bundle.emitted[slot] = slot;
      bundle.tokens[slot] = problem_.inputs.start_token;
      predictor_.load(problem_.inputs.state, utterance, bundle.predictor, slot);
    }
    *bundle.tally = {.emitted = utterances.size()};
    if (present(problem_.inputs.state.predicted)) resume_search(bundle);
  }

  void resume_search(const Bundle& bundle) const {
    Tally& tally = *bundle.tally;
    for (int64_t index = 0; index < tally.emitted; ++index) {
      const Progress& at = bundle.progress[bundle.emitted[index]];
      if (at.frame < at.frames) bundle.searching[tally.searching++] = bundle.emitted[index];
    }
    tally.emitted = 0;
    set_trials(bundle);
  }

  void set_trials(const Bundle& bundle) const {
    int64_t trial = 0;
    for (int64_t index = 0; index < bundle.tally->searching; ++index) {
      const int64_t slot = bundle.searching[index];
      const Progress& at = bundle.progress[slot];
      const MatrixView encoded = matrix_view(problem_.inputs.encoded, at.utterance);
      for (int64_t ahead = 0; ahead < bundle.window(at); ++ahead, ++trial) {
        T* row = bundle.joint[trial];
        read_row(encoded.row(at.frame + ahead), problem_.width, row);
        activate_row(problem_.inputs.activation, row, bundle.predictor.predicted[slot],
                     problem_.width, row);
      }
    }
    bundle.tally->trials = trial;
  }

  // Finds the best of a worker's share of the vocabulary.
  void try_frames(const Crew& crew, const Bundle& bundle, int64_t trials) const {
    const Range blocks = crew.blocks_of(output_);
    const Range tokens = elements_of<T>(blocks, problem_.vocabulary);
    if (tokens.size() == 0) return;
    output_.apply(bundle.joint.read_only(), trials, blocks, bundle.logits.from(0, tokens.begin));
    for (int64_t trial = 0; trial < trials; ++trial) {
      const T* logits = bundle.logits[trial];
      Choice<T> best{logits[tokens.begin], tokens.begin};
      for (int64_t token = tokens.begin + 1; token < tokens.end; ++token) {
        best.consider(logits[token], token);
      }
      bundle.choices[crew.index][trial] = best;
    }
  }

  int64_t chosen_token(const Crew& crew, const Bundle& bundle, int64_t trial) const {
    Choice<T> best = bundle.choices[0][trial];
    for (int64_t worker = 1; worker < std::min<int64_t>(crew.count, output_.blocks()); ++worker) {
      best.consider(bundle.choices[worker][trial].logit, bundle.choices[worker][trial].token);
    }
    return best.token;
  }

  void take_choices(const Crew& crew, const Bundle& bundle,
                    const recurra_decoder_outputs& outputs) const {
    Tally& tally = *bundle.tally;
    int64_t still_searching = 0;
    for (int64_t index = 0, first_trial = 0; index < tally.searching; ++index) {
      const int64_t slot = bundle.searching[index];
      Progress& at = bundle.progress[slot];
      const int64_t end = first_trial + bundle.window(at);
      int64_t token = problem_.blank;
      for (int64_t trial = first_trial; trial < end && token == problem_.blank; ++trial) {
        token = chosen_token(crew, bundle, trial);
        if (token != problem_.blank) {
          native<int64_t>(matrix_view(outputs.tokens).row(at.utterance))[at.count] = token;
          native<int64_t>(matrix_view(outputs.frames).row(at.utterance))[at.count++] = at.frame;
          bundle.tokens[tally.emitted] = token;
          bundle.emitted[tally.emitted++] = slot;
          if (++at.symbols < problem_.inputs.max_symbols_per_frame) continue;
        }
        ++at.frame;
        at.symbols = 0;
      }
      if (token == problem_.blank && at.frame < at.frames) {
        bundle.searching[still_searching++] = slot;
      }
      first_trial = end;
    }
    tally.searching = still_searching;
    tally.trials = 0;
    // Waiting for the last few would pass over the output layer again and again for them alone.
    if (tally.emitted < 2 * tally.searching) set_trials(bundle);
  }

  const DecoderProblem& problem_;
  const DecoderPlan& plan_;
  int crew_size_;
  GateMatrix<T> output_;
  Predictor<T> predictor_;
  Copies<Bundle, DecoderPass> bundles_;
};

}  // namespace

int64_t decoder_workspace_bytes(const DecoderProblem& problem, const recurra_context& context) {
  return bytes_for<DecoderPass>(problem.dtype, problem, context);
}

void greedy_decode(const Decoding& problem, const recurra_context& context) {
  run_pass<DecoderPass>(problem.dtype, problem, problem.outputs, context);
}

}  // namespace recurra::cpu::RECURRA_ISA
