// A LibTorch program that knows nothing of opscope. Profile it with: opscope run -- ./plain_server
#include <ATen/core/Tensor.h>
#include <ATen/ops/randn.h>

#include <iostream>
#include <thread>
#include <vector>

int main() {
  const at::Tensor weights = at::randn({64, 64});
  std::vector<std::thread> workers(4);
  for (std::thread& worker : workers) {
    worker = std::thread([&] {
      for (int request = 0; request < 50; ++request) at::randn({8, 64}).mm(weights).softmax(1);
    });
  }
  for (std::thread& worker : workers) worker.join();
  std::cout << "served 200 requests\n";
}
