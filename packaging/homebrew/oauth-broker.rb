# The release workflow fills in the three values between @ signs.
class OauthBroker < Formula
  desc "Per-user daemon that shares one OAuth login with every tool"
  homepage "@REPOSITORY@"
  url "@SOURCE_URL@"
  sha256 "@SOURCE_SHA256@"
  license any_of: ["MIT", "Apache-2.0"]

  depends_on "rust" => :build

  def install
    system "cargo", "install", *std_cargo_args(path: "cli")
    system "cargo", "install", *std_cargo_args(path: "daemon")
    system bin/"brokerctl", "man-pages", man1
    man1.install "packaging/brokerd.1"
    generate_completions_from_executable(bin/"brokerctl", "completions", base_name: "brokerctl")
  end

  def caveats
    "The daemon starts on demand. To start it at login, run: brokerctl service install"
  end

  test do
    ENV["BROKER_HOME"] = testpath/"broker"
    assert_match version.to_s, shell_output("#{bin}/brokerctl status --json")
    system bin/"brokerctl", "daemon", "stop"
  end
end
