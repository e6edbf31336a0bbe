# Both ends of the network checks. It needs only the part of Perl that every system has.
#   serve ADDRESS PORT...          answer on those TCP ports that are free, and on a UDP port; print them, and the PID
#                                  (SIGUSR1 closes all TCP ports but the first)
#   connect ADDRESS:PORT...        print "ADDRESS:PORT ok", or the error
#   packets MTU ADDRESS:PORT...    print "ADDRESS:PORT SIZE": the largest unfragmented packet that arrives, or 0
#   measure ADDRESS:PORT           print the least round trip in microseconds, and the MB/s received
use strict;
use Errno 'EMSGSIZE';
use IO::Select;
use IO::Socket::INET;
use POSIX ();
use Socket qw(IPPROTO_IP IPPROTO_TCP TCP_NODELAY);

$| = 1;
$SIG{PIPE} = 'IGNORE';

# Time::HiRes is not in that part, so this calls clock_gettime(CLOCK_MONOTONIC).
sub now {
    my $time = "\0" x 16;
    syscall({ x86_64 => 228, ppc64le => 246 }->{ (POSIX::uname)[4] } // 113, 1, $time);
    my ($seconds, $nanoseconds) = unpack 'qq', $time;
    return $seconds + $nanoseconds / 1e9;
}

sub arrives { IO::Select->new($_[0])->can_read($_[1]) }

sub in_parallel {
    my ($work, @targets) = @_;
    while (my @some = splice @targets, 0, 64) {
        for my $target (@some) { fork or do { print "$target " . $work->($target) . "\n"; exit } }
        1 while wait > 0;
    }
}

sub serve {
    my ($address, @ports) = @_;
    my @tcp = grep { $_ } map { IO::Socket::INET->new(LocalAddr => $address, LocalPort => $_, Listen => 128, ReuseAddr => 1) } @ports;
    my $udp = IO::Socket::INET->new(LocalAddr => $address, Proto => 'udp') or die "cannot listen: $!\n";
    if (my $pid = fork // die "cannot fork: $!\n") {
        print "pid=$pid\nudp=", $udp->sockport, "\ntcp=", join(' ', map { $_->sockport } @tcp), "\n";
        return;
    }
    POSIX::setsid;
    open $_, '>', '/dev/null' for *STDOUT, *STDERR;
    $SIG{CHLD} = 'IGNORE';
    my $sockets = IO::Select->new(@tcp, $udp);
    $SIG{USR1} = sub { for (splice @tcp, 1) { $sockets->remove($_); close $_ } };
    alarm 900;    # It ends by itself, should nobody come to end it.
    while (1) {
        for my $socket ($sockets->can_read) {
            if ($socket == $udp) { my $from = recv $udp, my $data, 65536, 0; send $udp, length $data, 0, $from; next }
            my $client = $socket->accept or next;
            next if fork // 1;
            close $_ for @tcp, $udp;
            alarm 10;
            setsockopt $client, IPPROTO_TCP, TCP_NODELAY, 1;
            my ($request, $chunk) = ('', "\0" x 131072);
            syswrite $client, $request while sysread($client, $request, 1) and $request eq 'p';
            1 while $request eq 'b' and syswrite $client, $chunk;
            exit;
        }
    }
}

sub dial { IO::Socket::INET->new(PeerAddr => $_[0], Timeout => 3) }

sub largest_packet {
    my ($target, $mtu) = @_;
    my $udp = IO::Socket::INET->new(PeerAddr => $target, Proto => 'udp') or return 0;
    setsockopt $udp, IPPROTO_IP, 10, 2;    # IP_MTU_DISCOVER, IP_PMTUDISC_DO
    my $passes = sub {
        my ($size, $patience) = ($_[0] - 28, $_[1]);
        for (1, 2) {
            # If the kernel has been told of a smaller MTU on the way, connections adapt to it.
            send $udp, "\0" x $size, 0 or return $! == EMSGSIZE;
            while (arrives $udp, $patience) { recv($udp, my $got, 16, 0) // return $! == EMSGSIZE; return 1 if $got == $size }
        }
        return 0;
    };
    return 0 unless $passes->(100, 1);
    return $mtu if $passes->($mtu, 1);
    my ($low, $high) = (100, $mtu + 1);
    while ($high - $low > 1) { my $size = ($low + $high) >> 1; ($passes->($size, 0.1) ? $low : $high) = $size }
    return $low;
}

sub measure {
    my $socket = dial $_[0] or die "$!\n";
    setsockopt $socket, IPPROTO_TCP, TCP_NODELAY, 1;
    my ($least, $bytes, $data, $end) = (9, 0, '', now() + 1);
    for (1 .. 20) {
        my $start = now();
        syswrite $socket, 'p';
        arrives($socket, 3) && sysread $socket, $data, 1 or die "no answer\n";
        my $took = now() - $start;
        $least = $took if $took < $least;
        last if now() > $end;
    }
    syswrite $socket, 'b';
    my ($start, $window) = (now(), $least < 0.005 ? 0.1 : 20 * $least > 2 ? 2 : 20 * $least);
    $bytes += sysread $socket, $data, 1 << 20 while now() < $start + $window and arrives $socket, 1;
    printf "%.1f %.2f\n", $least * 1e6, $bytes / (now() - $start) / 1e6;
}

my ($mode, @arguments) = @ARGV;
if    ($mode eq 'serve')   { serve @arguments }
elsif ($mode eq 'connect') { in_parallel sub { dial($_[0]) ? 'ok' : "$!" }, @arguments }
elsif ($mode eq 'packets') { my $mtu = shift @arguments; in_parallel sub { largest_packet $_[0], $mtu }, @arguments }
else                       { measure @arguments }
