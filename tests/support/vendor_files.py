"""Writers for formats that no library writes, from their readers' record layouts."""

import struct

import numpy as np
import sdtfile.sdtfile as sdt

DECAYS, INTENSITY = 0x61, 0xA1


def write_sdt(path, blocks, record_bytes=512, rate_hz=80e6, **fields):
    """``blocks`` are (type, counts). Early software wrote a measurement record of 203 bytes."""
    text = b"*IDENTIFICATION\r\n  ID        : \x04SPC Setup & Data File\x04\r\n*END\r\n\r\n"
    info, head = np.zeros(1, sdt.record_dtype(sdt.MEASURE_INFO, record_bytes)), np.zeros(1, sdt.FILE_HEADER)
    for key, value in ({"tac_r": 5e-8, "tac_g": 4, "adc_re": blocks[0][1].shape[-1]} | fields).items():
        info[key] = value
    if "StopInfo" in info.dtype.names:
        info["StopInfo"]["min_sync_rate"] = info["StopInfo"]["max_sync_rate"] = rate_hz
    at = head.nbytes + len(text) + record_bytes
    head["revision"], head["header_valid"], head["no_of_meas_desc_blocks"] = 588, 0x5555, 1
    head["info_offs"], head["info_length"] = head.nbytes, len(text)
    head["meas_desc_block_offs"], head["meas_desc_block_length"] = at - record_bytes, record_bytes
    head["data_block_offs"], head["no_of_data_blocks"] = at, len(blocks)
    content = head.tobytes() + text + info.tobytes().ljust(record_bytes, b"\0")
    for kind, counts in blocks:
        raw, start = counts.astype("<u2").tobytes(), len(content) + np.dtype(sdt.BLOCK_HEADER_OLD).itemsize
        header = np.array([(0, start, start + len(raw), kind, 0, 0, len(raw))], sdt.BLOCK_HEADER_OLD)
        content += header.tobytes() + raw
    path.write_bytes(content)


def matlab_object(name, kind):
    """A string or a table as a version 5 MAT file holds it: an opaque array that has no dimensions."""

    def element(code, content):
        return struct.pack("<II", code, len(content)) + content + bytes(-len(content) % 8)

    numbers = element(6, struct.pack("<II", 13, 0)) + element(5, struct.pack("<ii", 6, 1)) + element(1, b"")
    numbers += element(6, struct.pack("<6I", 0xDD000000, 2, 1, 1, 1, 1))
    texts = b"".join(element(1, text.encode()) for text in (name, "MCOS", kind))
    return element(14, element(6, struct.pack("<II", 17, 0)) + texts + element(14, numbers))
