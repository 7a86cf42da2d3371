"""The same work as a user of another library would write it, from that library's own parts."""
