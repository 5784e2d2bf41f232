// Profiles a two-layer network in a LibTorch program, prints its top operators and writes mlp.json.
#include <ATen/core/Tensor.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/randn.h>

#include <iostream>
#include <opscope/opscope.hpp>

int main() try {
  const at::Tensor input = at::randn({32, 64});
  const at::Tensor hidden = at::randn({256, 64});
  const at::Tensor output = at::randn({10, 256});

  const opscope::Profile profile("mlp.opscope");
  for (int batch = 0; batch < 100; ++batch) {
    OPSCOPE_SCOPE("forward");
    at::linear(at::linear(input, hidden).relu(), output);
  }
  profile.stop();

  opscope::SummaryOptions options;
  options.top = 5;
  std::cout << profile.summary(options).text;
  profile.export_to("mlp.json");
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
