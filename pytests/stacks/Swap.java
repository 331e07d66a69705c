import java.io.IOException;
import java.lang.management.GarbageCollectorMXBean;
import java.lang.management.ManagementFactory;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicLong;

/** Four threads swap numbers with a peer, and work enough to set off the JIT and the collector. */
public class Swap {
    static final int THREADS = 4, ROUNDS = 200, ADDRESS_BYTES = 24;
    static final AtomicLong sum = new AtomicLong();
    static volatile Object garbage;

    static native long open(byte[] own);
    static native void connect(long link, byte[] peer);
    static native long swap(long link, long number) throws IOException;

    static void work(long link) {
        try {
            for (long round = 1; round <= ROUNDS; round++) {
                for (int i = 0; i < 100; i++)
                    garbage = new byte[2048];
                sum.addAndGet(swap(link, round));
            }
        } catch (IOException error) {
            System.err.println(error);
            System.exit(1);
        }
    }

    public static void main(String[] words) throws Exception {
        System.loadLibrary("swap");
        Socket side = words.length > 0 ? new Socket(words[0], 7000) : new ServerSocket(7000).accept();
        List<Thread> threads = new ArrayList<>();
        for (int i = 0; i < THREADS; i++) {
            byte[] own = new byte[ADDRESS_BYTES];
            long link = open(own);
            side.getOutputStream().write(own);
            connect(link, side.getInputStream().readNBytes(ADDRESS_BYTES));
            threads.add(new Thread(() -> work(link)));
        }
        threads.forEach(Thread::start);
        for (Thread thread : threads)
            thread.join();
        long collections = ManagementFactory.getGarbageCollectorMXBeans().stream()
            .mapToLong(GarbageCollectorMXBean::getCollectionCount).sum();
        System.out.println("sum=" + sum + " collected=" + (collections > 0));
    }
}
