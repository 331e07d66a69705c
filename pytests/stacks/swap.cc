// usage: swap_cc [SERVER]
// Threads share one connection, in an order that std::random_device gives.
#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <future>
#include <iostream>
#include <mutex>
#include <numeric>
#include <random>
#include <thread>
#include <vector>

#include <netdb.h>
#include <unistd.h>

extern "C" {
#include "link.h"
}

namespace {

constexpr int workers = 4, rounds = 25, connect_tries = 100;

int meet(const char *server)
{
    addrinfo hints{}, *found;

    hints.ai_flags = AI_PASSIVE;
    hints.ai_family = AF_INET;
    if (getaddrinfo(server, "7000", &hints, &found))
        throw std::runtime_error("no such host");
    for (int tries = 0; tries < connect_tries; tries++) {
        int fd = socket(AF_INET, SOCK_STREAM, 0);

        if (!server && !bind(fd, found->ai_addr, found->ai_addrlen) && !listen(fd, 1))
            return accept(fd, nullptr, nullptr);
        if (server && !connect(fd, found->ai_addr, found->ai_addrlen))
            return fd;
        close(fd);
        std::this_thread::sleep_for(std::chrono::milliseconds(100));
    }
    throw std::runtime_error("no side channel");
}

template <typename T> T exchange(int fd, T value)
{
    if (write(fd, &value, sizeof(value)) < 0 ||
        recv(fd, &value, sizeof(value), MSG_WAITALL) != sizeof(value))
        throw std::runtime_error("the side channel broke");
    return value;
}

uint64_t swap_all(int fd)
{
    link_address own{};
    struct link *link = link_open(&own);
    link_address peer = exchange(fd, own);
    std::mutex lock;
    std::condition_variable gate;
    bool open = false;
    std::vector<std::future<uint64_t>> sums;

    for (int worker = 0; worker < workers; worker++)
        sums.push_back(std::async(std::launch::async, [&, worker] {
            std::vector<uint64_t> numbers(rounds);

            std::iota(numbers.begin(), numbers.end(), 1 + worker * rounds);
            std::shuffle(numbers.begin(), numbers.end(), std::mt19937(std::random_device()()));
            for (uint64_t &number : numbers) {
                std::unique_lock<std::mutex> held(lock);

                gate.wait(held, [&] { return open; });
                if (const char *failure = link_swap(link, &number)) {
                    std::cerr << failure << '\n';
                    _exit(1);
                }
            }
            return std::accumulate(numbers.begin(), numbers.end(), uint64_t{0});
        }));
    link_connect(link, &peer);
    exchange(fd, '.');
    {
        std::lock_guard<std::mutex> held(lock);

        open = true;
    }
    gate.notify_all();

    uint64_t total = 0;

    for (auto &sum : sums)
        total += sum.get();
    exchange(fd, '.');
    return total;
}

} // namespace

int main(int, char **argv)
{
    std::cout << "sum=" << swap_all(meet(argv[1])) << '\n';
}
