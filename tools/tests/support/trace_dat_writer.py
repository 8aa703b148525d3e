"""Write a trace.dat in shapes that no machine here records."""

import struct


def small_file(order="<", long_size=8, page_size=4096):
    """Version 6, with one page: an event, a gap too long for an event's own bits, a long event, and lost events."""

    def pack(codes, *values):
        return struct.pack(order + codes, *values)

    def sized(text, code="Q"):
        return pack(code, len(text)) + text.encode()

    def head(kind, delta):
        return pack("I", delta << 5 | kind if order == "<" else kind << 27 | delta)

    def field(declaration, offset, size):
        return f"\tfield:{declaration};\toffset:{offset};\tsize:{size};\tsigned:1;\n"

    def event(number):
        return pack("HBBii", 300, 0, 0, 7, number)

    page = field("u64 timestamp", 0, 8) + field("local_t commit", 8, long_size) + field("int overwrite", 8, 1)
    page += field("char data", 8 + long_size, page_size - 8 - long_size)
    common = field("unsigned short common_type", 0, 2) + field("int common_pid", 4, 4)
    own = field("int number", 8, 4)
    description = f'name: tick\nID: 300\nformat:\n{common}\n{own}\nprint fmt: "%d", REC->number\n'
    data = (
        head(3, 5) + event(-1) + head(30, 1) + pack("I", 2) + head(0, 4) + pack("I", 124) + event(2).ljust(120, b"\0")
    )
    start = max(1024, page_size)
    long = "Q" if long_size == 8 else "I"
    content = (
        b"\x17\x08\x44tracing6\0" + pack("BBI", order == ">", long_size, page_size) + b"header_page\0" + sized(page)
    )
    content += b"header_event\0" + sized("") + pack("II", 0, 1) + b"test\0" + pack("I", 1) + sized(description)
    content += (
        sized("", "I") * 2 + sized("7 CPU 0/KVM\n") + pack("I", 1) + b"flyrecord\0" + pack("QQ", start, page_size)
    )
    return content.ljust(start, b"\0") + (pack(f"Q{long}", 1000, len(data) | 3 << 30) + data + pack(long, 12)).ljust(
        page_size, b"\0"
    )
