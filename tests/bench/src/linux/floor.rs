//! The least that any bridge with a daemon behind it must do: two relays that only copy bytes, from
//! a pipe to a Unix socket to the server, and back. They are threads, which cost less still.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;
use std::thread;

const BUFFER_BYTES: usize = 1024 * 1024;

/// A host's end of the relays.
pub(super) struct Relayed {
    stdin: PipeWriter,
    stdout: PipeReader,
}

impl Relayed {
    pub(super) fn to(server: TcpStream) -> Self {
        let ((from_host, stdin), (stdout, to_host)) = (io::pipe().unwrap(), io::pipe().unwrap());
        rustix::pipe::fcntl_setpipe_size(&to_host, BUFFER_BYTES).unwrap();
        let (bridge, daemon) = UnixStream::pair().unwrap();
        relay(from_host, bridge.try_clone().unwrap());
        relay(daemon.try_clone().unwrap(), server.try_clone().unwrap());
        relay(server, daemon);
        relay(bridge, to_host);
        Self { stdin, stdout }
    }
}

/// Not `io::copy`, which would splice: a daemon has to see the bytes, to decrypt and mask them.
fn relay(mut from: impl Read + Send + 'static, mut to: impl Write + Send + 'static) {
    thread::spawn(move || {
        let mut buffer = vec![0; BUFFER_BYTES];
        while let Ok(length @ 1..) = from.read(&mut buffer)
            && to.write_all(&buffer[..length]).is_ok()
        {}
    });
}

impl Read for Relayed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.stdout.read(buffer)
    }
}

impl Write for Relayed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.stdin.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
