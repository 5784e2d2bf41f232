// The operators that most jobs call most often. A real job evicts opscope's pages from the processor's caches between
// two calls of an operator, so the stubs of these operators share one page, and their data another. The list affects
// only speed.
#pragma once

#include <string_view>

namespace opscope::hooks {

// Takes the NAME of at::_ops::NAME::call.
bool is_common_operator(std::string_view name);

}  // namespace opscope::hooks
