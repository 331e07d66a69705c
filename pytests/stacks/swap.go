// usage: swap_go [SERVER]
//
// Goroutines share one connection, while another has to be preempted and the collector runs.
package main

/*
#include "link.c"
*/
import "C"

import (
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"
)

const workers, rounds = 4, 25

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func meet() (net.Conn, error) {
	if len(os.Args) == 1 {
		listener, err := net.Listen("tcp", ":7000")
		must(err)
		return listener.Accept()
	}
	for tries := 0; ; tries++ {
		side, err := net.Dial("tcp", os.Args[1]+":7000")
		if err == nil || tries == 100 {
			return side, err
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func exchange(side net.Conn, own, peer []byte) {
	_, err := side.Write(own)
	must(err)
	_, err = io.ReadFull(side, peer)
	must(err)
}

func bytesOf(address *C.struct_link_address) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(address)), unsafe.Sizeof(*address))
}

func main() {
	var own, peer C.struct_link_address
	link := C.link_open(&own)
	side, err := meet()
	must(err)
	exchange(side, bytesOf(&own), bytesOf(&peer))
	C.link_connect(link, &peer)
	exchange(side, []byte{1}, []byte{0})

	var done atomic.Bool
	go func() {
		for !done.Load() {
			time.Now()
		}
	}()

	var lock sync.Mutex
	sums := make(chan int)
	for worker := 0; worker < workers; worker++ {
		go func(first int) {
			sum := 0
			for round := first; round < first+rounds; round++ {
				number := C.uint64_t(round)
				lock.Lock()
				if failure := C.link_swap(link, &number); failure != nil {
					log.Fatal(C.GoString(failure))
				}
				lock.Unlock()
				sum += int(number)
			}
			runtime.GC()
			sums <- sum
		}(1 + worker*rounds)
	}

	total, seen := 0, map[int]bool{}
	for worker := 0; worker < workers; worker++ {
		total += <-sums
		seen[worker] = true
	}
	done.Store(true)
	exchange(side, []byte{1}, []byte{0})
	for worker := range seen { // the order of a map is random
		fmt.Print(worker, " ")
	}
	fmt.Printf("sum=%d\n", total)
}
