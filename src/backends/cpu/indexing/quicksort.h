// A vectorised quicksort of int32_t or int64_t. It is not stable, so a caller that needs the order of ties
// puts each element's index in the low bits of its word.
#pragma once

#include <span>

#include "base/call.h"

namespace tops::cpu {

// `spare` is a buffer as long as `words`.
template <class Word> void quicksort(std::span<Word> words, Word* spare);

// The same on the call's threads.
template <class Word> void quicksort(Call call, std::span<Word> words, Word* spare);

// Puts only the words of some ranks where a sort would, with all the words that equal them. The ranks are in
// rising order.
template <class Word> void quickselect(std::span<Word> words, Word* spare, std::span<const int64_t> ranks);

}  // namespace tops::cpu
