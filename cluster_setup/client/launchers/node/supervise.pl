# supervise.pl DIRECTORY WATCH SAMPLER TAG COMMAND...: runs one rank, and passes its output on in whole lines that begin
# with TAG. With the watcher's directory WATCH it leaves the rank's end there, and runs the program SAMPLER beside it.
# With a DIRECTORY it leaves there RANK.log (the last output), RANK.end (status and node), and `failed` if it fails.
# Launchers signal all of a rank's processes, so it passes no signal on. It needs only what perl-base has.
use strict;
use warnings;
use POSIX qw(WNOHANG);

use constant {KEPT => 1 << 14, PATIENCE => 0.2, GRACE => 2, PEERS_GRACE => 8, ROUND => 5, COUNTS => 13};

# As in endings.py.
my $peer_lost = join '|', '(closed|reset) by (remote )?peer|Broken pipe|remote process exited|ncclRemoteError|EI000[26]',
    'Horovod has been shut down|UNAVAILABLE: |UnavailableError|failed to recv, got 0 bytes';

my ($directory, $watch, $sampler, $tag, @command) = @ARGV;
my $stem = "$directory/$ENV{RANK}";
my $attempt = $ENV{CLUSTER_SETUP_ATTEMPT};
my $end = "$watch/$attempt.$ENV{RANK}.end";
my $node = $ENV{SLURMD_NODENAME} // (POSIX::uname())[1];
my ($log, $last, $stopped, $is_muted) = (undef, '', 0, 0);

sub number_in {
    my ($path, $pattern) = @_;
    open my $file, '<', $path or return 0;
    return join('', <$file>) =~ $pattern ? $1 : 0;
}

# Whether the watcher has ended this attempt. It has said why, which no rank or launcher is to bury under tracebacks.
sub is_dismissed { $watch && number_in("$watch/orders", qr/(\d+)/) > $attempt }

sub keep {
    my ($text) = @_;
    $last = substr($last . $text, -KEPT);
    return unless $log;
    if (-s $log > 8 * KEPT) {
        truncate $log, 0;
        $text = $last;
    }
    syswrite $log, $text;
}

sub pass_on {
    my ($stream, $length) = @_;
    my $text = substr($stream->{held}, 0, $length, '');
    $is_muted ||= $text =~ /Traceback|terminate called/ && is_dismissed();
    return if $is_muted || !length $text;
    keep($text);
    my $ends_line = $text =~ /[\n\r]\z/;
    if (length $tag) {
        $text =~ s/(\n|\r(?!\n))(?=.)/$1$tag/gs;
        $text = $tag . $text unless $stream->{mid_line};
    }
    $stream->{mid_line} = !$ends_line;
    while (length $text) {
        my $written = syswrite $stream->{to}, $text;
        return if !defined $written && !$!{EINTR};
        substr($text, 0, $written // 0, '');
    }
}

# Returns whether there was anything to read.
sub relay {
    my ($streams, $seconds) = @_;
    my $ready = '';
    vec($ready, fileno $_->{from}, 1) = 1 for grep { !$_->{closed} } @$streams;
    my $count = select $ready, undef, undef, $seconds;
    for my $stream (@$streams) {
        if ($count > 0 && vec($ready, fileno $stream->{from}, 1)) {
            $stream->{closed} = !sysread $stream->{from}, $stream->{held}, 1 << 16, length $stream->{held};
            my $held = $stream->{held};
            pass_on($stream, length $held > 1 << 16 ? length $held : $held =~ /.*[\n\r]/s ? $+[0] : 0);
        } elsif ($count == 0) {
            pass_on($stream, length $stream->{held});
        }
    }
    return $count > 0;
}

sub leave {
    my ($path, $text) = @_;
    open my $file, '>', $path or return;
    print $file $text;
}

sub kills_for_memory { number_in('/proc/vmstat', qr/^oom_kill (\d+)/m) }

# A rank that ends at once costs no Python, and the sampler holds none of the job's streams open.
sub start_sampler {
    my ($rank) = @_;
    return unless $watch && -x $sampler;
    my $pid = fork // return;
    return $pid if $pid;
    open $_, '+<', '/dev/null' for \*STDIN, \*STDOUT, \*STDERR;
    sleep 1;
    exec $sampler, 'watch', $watch, 'sample', $attempt, $ENV{RANK}, $rank or POSIX::_exit(1);
}

unlink $end if $watch;    # torchrun may have started this rank before.
open $log, '>>', "$stem.log" or die "$stem.log: $!\n" if $directory;
my @streams = map { pipe my $from, my $into; +{to => $_, from => $from, into => $into, held => ''} } \*STDOUT, \*STDERR;
my $child = fork // die "fork: $!\n";
if (!$child) {
    open $_->{to}, '>&', $_->{into} for @streams;
    exec {$command[0]} @command;
}
close $_->{into} for @streams;
$SIG{$_} = sub { $stopped = 1 } for qw(TERM INT HUP);
$SIG{$_} = 'IGNORE' for qw(USR1 USR2 PIPE);
my $sampling = start_sampler($child);
$SIG{CHLD} = sub { };

# The counts of the last minute. A killed rank that has much memory to free takes a long time to end.
my ($counted, @kills) = (time, (kills_for_memory()) x COUNTS);
until (waitpid $child, WNOHANG) {
    if (time - $counted >= ROUND) {
        ($counted, @kills) = (time, @kills[1 .. $#kills], kills_for_memory());
        kill 'CONT', $sampling if $sampling;    # Whoever stops every Python stops the sampler too.
    }
    # The rank's end closes its streams, or else SIGCHLD cuts the wait short. So a silent rank needs few looks.
    relay(\@streams, (grep { $_->{closed} || length $_->{held} } @streams) ? PATIENCE : 1);
}
my $status = $? & 127 ? 128 + ($? & 127) : $? >> 8;
$SIG{CHLD} = 'DEFAULT';    # Or the sampler's end would cut the waits below short.
kill 'KILL', $sampling if $sampling;
# What the rank left running may write for ever.
for (1 .. 64) { last unless relay(\@streams, 0) }
pass_on($_, length $_->{held}) for @streams;

# The guard's signal may reach the rank before it reaches us, and the sampler's reaches only the rank.
my $was_dismissed = is_dismissed();
$stopped = 1 if $was_dismissed || $directory && -e "$directory/../stopping";
leave("$stem.end", "$status $stopped $node") if $directory;
if ($watch) {
    my $lacked_memory = kills_for_memory() > $kills[0] ? 1 : 0;
    leave($end, "$ENV{RANK} $node $status $stopped $lacked_memory\n$last");
}
my $restarts = ($ENV{TORCHELASTIC_RESTART_COUNT} // 0) < ($ENV{TORCHELASTIC_MAX_RESTARTS} // 0);
if ($status && !$stopped && !$restarts && ($directory || $watch)) {
    # A rank can die of a peer's failure before that peer has finished saying why. The launcher would cut it short.
    # Once the peer has ended, the launcher's signal ends these waits.
    sleep PEERS_GRACE if substr($last =~ s/^.{0,20}frame #\d+: .*//gmr, -2000) =~ $peer_lost;
    leave("$directory/failed", '') if $directory;
    sleep GRACE unless $stopped;
}
exit($was_dismissed ? 0 : $status);    # attempts.sh knows that this is no success.
