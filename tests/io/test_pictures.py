"""A frame is what a player or a viewer shows."""

import io

import av
import cv2
import numpy as np
import pytest
import tifffile
from click.testing import CliRunner
from PIL import Image, ImageOps

import rankthree as r3
from rankthree.cli.commands import app
from rankthree.io.footage.source import open_footage
from tests.renders import texture

WALL = texture((96, 400)).astype(np.uint8)
PAN = [WALL[:, k : k + 128].copy() for k in range(40)]
COLORS = np.array([[79, 79, 79], [200, 150, 120], [90, 160, 100], [90, 110, 190]])
BT709, BT2020, PQ, HLG = 1, 9, 16, 18


def encode(path, frames, codec="h264", prepare=lambda stream: None, **options):
    with av.open(path, "w", options=options) as container:
        stream = container.add_stream(codec, 25)
        context = stream.codec_context
        context.width, context.height, context.pix_fmt = frames[0].width, frames[0].height, frames[0].format.name
        prepare(stream)
        for number, frame in enumerate(frames):
            frame.pts = number
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def from_gray(pictures, pixels="yuv420p"):
    return [av.VideoFrame.from_ndarray(picture, "gray").reformat(format=pixels) for picture in pictures]


def tagged_stripes(signal, pixels, space):
    """A frame with a stripe for each red, green and blue from 0 to 1, by the standard's own formulas."""
    weights = np.array({BT709: [0.2126, 0.7152, 0.0722], BT2020: [0.2627, 0.678, 0.0593]}[space])
    luma = signal @ weights
    chroma = (signal[:, [2, 0]] - luma[:, None]) / (2 - 2 * weights[[2, 0]])
    planes = np.column_stack([16 + 219 * luma, 128 + 224 * chroma]).T[:, None].repeat(32, 1).repeat(32, 2)
    planes = (4 * planes).round().astype(np.uint16) if "10" in pixels else planes.round().astype(np.uint8)
    frame = av.VideoFrame(planes.shape[2], planes.shape[1], pixels)
    for plane, values in zip(frame.planes, planes, strict=True):
        np.frombuffer(plane, values.dtype).reshape(len(values), -1)[:, : values.shape[1]] = values
    return frame


def tagging(space, curve, interlaced=False):
    def prepare(stream):
        context = stream.codec_context
        context.colorspace, context.color_primaries, context.color_trc, context.color_range = space, space, curve, 1
        context.options = {"crf": "1"} | ({"flags": "+ildct"} if interlaced else {})

    return prepare


def colors_of(path):
    return np.array([frame.color() for frame in open_footage(path).frames])


@pytest.mark.parametrize("kind", ["ten bits", "png", "stack"])
def test_deep_footage_keeps_its_own_levels(kind, tmp_path):
    """A wall of grey 79, beside a lamp that comes on."""
    pictures = np.full((6, 64, 64), 79, np.uint8)
    pictures[:, :, 32:] = np.array([20, 20, 20, 250, 250, 250])[:, None, None]
    path = tmp_path
    if kind == "ten bits":
        path = encode(tmp_path / "a.mkv", from_gray(pictures, "yuv420p10le"), "ffv1")
    elif kind == "stack":
        tifffile.imwrite(path := tmp_path / "a.tif", 257 * pictures.astype(np.uint16))
    else:
        for number, picture in enumerate(pictures):
            cv2.imwrite(tmp_path / f"{number}.png", 257 * picture.astype(np.uint16))
    np.testing.assert_allclose(colors_of(path), np.stack([pictures] * 3, axis=-1), atol=2)


def test_measurements_are_stretched_alike_in_every_frame_and_the_tracks_get_those_colours(tmp_path):
    stack = 8 * np.array(PAN[:6], np.uint16)
    stack[3:, :8] = 4000
    tifffile.imwrite(tmp_path / "a.tif", stack)
    shown = colors_of(tmp_path / "a.tif")
    assert (shown.min(), shown.max()) == (0, 255)
    np.testing.assert_array_equal(shown[0, 8:, 5:], shown[5, 8:, :-5])
    tracks = r3.track_video(tmp_path / "a.tif")
    frame, track, xy = tracks.observations()
    np.testing.assert_array_equal(tracks.colors[track[frame == 0]], shown[0][*xy[frame == 0, ::-1].astype(int).T])


@pytest.mark.parametrize("interlaced", [False, True])
def test_bt709(interlaced, tmp_path):
    frames = [tagged_stripes(np.array([[40, 200, 60]]) / 255, "yuv444p", BT709) for _ in range(3)]
    path = encode(tmp_path / "a.mp4", frames, prepare=tagging(BT709, BT709, interlaced))
    assert np.abs(colors_of(path) - [40, 200, 60]).max() <= 2


@pytest.mark.parametrize("curve", [PQ, HLG, BT709])
def test_bt2020_becomes_srgb(curve, tmp_path):
    """By BT.2100, with white at 203 cd/m² as BT.2408 has it."""
    widening = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]])
    nits = 203 * ((COLORS / 255 + 0.055) / 1.055) ** 2.4 @ widening.T
    power = (nits / 10_000) ** 0.1593017578125
    scene = nits / 1000 * (nits / 1000 @ [[0.2627], [0.678], [0.0593]]) ** (-1 / 6)
    signal = {
        PQ: ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375,
        HLG: np.where(scene < 1 / 12, np.sqrt(3 * scene), 0.17883277 * np.log(abs(12 * scene - 0.28466892)) + 0.55991),
        BT709: ((COLORS / 255) ** 2.4 @ widening.T) ** (1 / 2.4),
    }[curve]
    path = encode(tmp_path / "a.mp4", [tagged_stripes(signal, "yuv444p10le", BT2020)], prepare=tagging(BT2020, curve))
    np.testing.assert_allclose(colors_of(path)[0, 16, 16::32], COLORS, atol=9)


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("turn", [0, 90, 180, 270])
def test_the_display_matrix(turn, mirror, tmp_path):
    path = encode(
        tmp_path / "a.mov", from_gray(PAN[:2], "rgb24"), "png", lambda s: s.set_display_rotation(turn, mirror)
    )
    expected = np.rot90(PAN[0], turn // 90)[:, :: -1 if mirror else 1]
    frame = next(open_footage(path).frames)
    np.testing.assert_allclose(frame.gray, expected, atol=1)
    np.testing.assert_array_equal(frame.color()[..., 0], expected)


def test_interlaced_frames_show_their_first_field(tmp_path):
    moments = np.array([WALL[:, 4 * k : 4 * k + 128] for k in range(20)])
    woven = moments[::2].copy()
    woven[:, ::2] = moments[1::2, ::2]  # PyAV writes the bottom field first
    path = encode(tmp_path / "a.mp4", from_gray(woven), prepare=tagging(BT709, BT709, interlaced=True))
    assert np.abs(colors_of(path)[..., 1] - 1.0 * moments[::2]).mean(axis=(1, 2)).max() < 3
    np.testing.assert_allclose(r3.track_video(path).times, np.arange(10) / 25)


def as_pillow_shows(path):
    with Image.open(path) as image:
        return np.asarray(ImageOps.exif_transpose(image).convert("RGB"), float)


@pytest.mark.parametrize("compression", [None, "lzw"])
@pytest.mark.parametrize("kind", ["palette", "separated", "miniswhite", *range(2, 9)])
def test_a_tiff_is_pillows_picture(kind, compression, tmp_path, rng):
    options = {"extratags": [(274, "H", 1, kind)]} if isinstance(kind, int) else {"photometric": kind}
    options |= {"colormap": rng.integers(0, 2**16, (3, 256), np.uint16)} if kind == "palette" else {}
    picture = np.dstack(PAN[::10]) if kind == "separated" else PAN[0]
    tifffile.imwrite(path := tmp_path / "a.tif", picture, compression=compression, **options)
    expected = as_pillow_shows(io.BytesIO(path.read_bytes()))
    for footage in (path, tmp_path):
        np.testing.assert_allclose(colors_of(footage)[0], expected, atol=1)


def spoil(path, place):
    """One packet, and give the number of its frame."""
    with av.open(path) as container:
        packet = [packet for packet in container.demux() if packet.size][place]
        start, size, number = packet.pos, packet.size, round(25 * packet.pts * packet.time_base)
    content = path.read_bytes()
    path.write_bytes(content[:start] + b"\xff" * size + content[start + size :])
    return number


@pytest.mark.parametrize(
    ("codec", "pixels", "place"),
    [("h264", "yuv420p", 11), *(("prores", "yuv422p10le", place) for place in (0, 11, 39)), ("png", "rgb24", 11)],
)
def test_a_frame_that_cannot_be_decoded_is_skipped_and_the_others_keep_their_numbers(codec, pixels, place, tmp_path):
    lost = spoil(path := encode(tmp_path / "a.mov", from_gray(PAN, pixels), codec), place)
    tracks = r3.track_video(path)
    assert tracks.undecoded == (lost,)
    assert f"could not decode frames {lost}" in repr(tracks)
    assert tracks.frame_ids.tolist() == [number for number in range(40) if number != lost]
    np.testing.assert_allclose(tracks.times, tracks.frame_ids / 25)
    assert r3.track_video(path, frames=slice(20, 24)).frame_ids.tolist() == [20, 21, 22, 23]
    printed = CliRunner().invoke(app, ["track", str(path), "-o", str(tmp_path / "a.csv")]).output
    assert f"undecoded frames   {lost}\n" in printed


def test_a_timecode_track_does_not_hide_a_cut(tmp_path):
    def with_timecode(stream):
        stream.metadata["timecode"] = "01:00:00:00"

    path = encode(tmp_path / "a.mov", from_gray(PAN, "rgb24"), "png", with_timecode, movflags="faststart")
    assert len(colors_of(path)) == 40
    with av.open(path) as container:
        packets = [packet for packet in container.demux() if packet.size]
        middle = [packet.pos for packet in packets if packet.stream.type == "video"][20]
        assert any(packet.stream.type == "data" and packet.pos < middle for packet in packets)
    path.write_bytes(path.read_bytes()[:middle])
    with pytest.raises(ValueError, match="breaks off after 20 frames"):
        colors_of(path)
