"""The console in a real browser. One Remit and one Chromium serve all these tests."""
