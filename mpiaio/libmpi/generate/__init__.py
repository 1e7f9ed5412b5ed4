"""What the build makes of calls.txt. This needs neither the extension module nor a dependency."""
