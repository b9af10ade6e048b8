"""Videos and images as cameras, editors and microscopes save them."""

from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

import rankthree as r3
from rankthree import synthetic
from rankthree.io.footage.source import open_footage
from rankthree.io.order import in_order

ROTATIONS = synthetic.scene(40, turn=35).rotations
PICTURES = [picture[..., 2] for picture in synthetic.cube_pictures(ROTATIONS)]


def encode(path, pictures=PICTURES, *, codec="h264", pixels="yuv420p", first=0, sound=0, aspect=1, turn=0, **options):
    """Frames before time 0, from a negative `first`, are what trimming without re-encoding leaves."""
    with av.open(path, "w", options=options) as container:
        video = container.add_stream(codec, 25)
        context = video.codec_context
        (context.height, context.width), context.pix_fmt = pictures[0].shape, pixels
        context.sample_aspect_ratio = Fraction(aspect)
        if turn:
            video.set_display_rotation(turn)
        audio = container.add_stream("pcm_s16le", 8000, layout="mono") if sound else None
        for number, picture in enumerate(pictures, first):
            frame = av.VideoFrame.from_ndarray(picture, "gray" if picture.dtype == np.uint8 else "gray16le")
            frame.pts = number
            container.mux(video.encode(frame))
        container.mux(video.encode())
        for second in range(sound):
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.int16), "s16", "mono")
            silence.sample_rate, silence.pts = 8000, 8000 * second
            container.mux(audio.encode(silence))
    return path


def labels(path):
    return [frame.label for frame in open_footage(path).frames]


def test_a_trimmed_clip_and_a_long_sound_are_read_whole(tmp_path):
    assert len(labels(encode(tmp_path / "trimmed.mp4", first=-15))) == 25
    assert len(labels(encode(tmp_path / "sound.mkv", sound=5))) == 40


@pytest.mark.parametrize("share", [0.5, 0.8])
@pytest.mark.parametrize(("name", "options"), [("a.mp4", {"movflags": "faststart"}), ("a.mkv", {}), ("a.avi", {})])
def test_a_file_that_is_cut_short_is_refused_and_the_advice_works(name, options, share, tmp_path):
    content = encode(tmp_path / name, codec="mpeg4", **options).read_bytes()
    (tmp_path / name).write_bytes(content[: int(share * len(content))])
    with pytest.raises(ValueError, match=r"breaks off after (\d+) frames") as refusal:
        labels(tmp_path / name)
    count = int(str(refusal.value).split("slice(")[1].split(")")[0])
    assert len(r3.track_video(tmp_path / name, frames=slice(count)).frame_ids) == count


@pytest.mark.parametrize("turn", [0, 90])
def test_the_header_gives_the_aspect_and_the_rotation(turn, tmp_path):
    squeezed = [cv2.resize(picture, (480, 480), interpolation=cv2.INTER_AREA) for picture in PICTURES]
    path = encode(tmp_path / "a.mp4", squeezed, aspect=Fraction(4, 3), turn=turn)
    assert (
        np.corrcoef(next(open_footage(path).frames).gray.ravel(), np.rot90(squeezed[0], turn // 90).ravel())[0, 1]
        > 0.99
    )
    r3.track_video(path).save(tmp_path / "a.csv")
    tracks = r3.read_tracks(tmp_path / "a.csv")
    assert tracks.aspect == pytest.approx(3 / 4 if turn else 4 / 3)
    assert r3.factorize(tracks).turn_degrees == pytest.approx(35, abs=0.5)


def test_ten_bits_in_sixteen(tmp_path):
    path = encode(tmp_path / "a.mkv", [4 * p.astype(np.uint16) for p in PICTURES[:5]], codec="ffv1", pixels="gray16le")
    assert np.isfinite(r3.track_video(path).to_array()).all(axis=(0, 2)).sum() > 300


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True, "metadata": {"axes": "TCYX"}},
        {"imagej": True, "metadata": {"axes": "TCYX"}, "truncate": True},
        {"ome": True, "metadata": {"axes": "TCYX"}, "compression": "lzw"},
    ],
)
def test_a_stack_with_channels(options, tmp_path):
    stack = np.array([[picture, picture // 2] for picture in PICTURES[:5]])
    tifffile.imwrite(tmp_path / "a.tif", stack, **options)
    np.testing.assert_array_equal([frame.gray for frame in open_footage(tmp_path / "a.tif").frames], stack.mean(axis=1))


def test_a_stack_of_two_sequences_is_refused(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((3, 4, 30, 30), np.uint8), imagej=True, metadata={"axes": "TZYX"})
    with pytest.raises(ValueError, match="axes TZYX"):
        labels(tmp_path / "a.tif")


@pytest.mark.parametrize(
    "names",
    [
        "tilt_-30.png tilt_-2.5.png tilt_0.png tilt_+9.png tilt_29.png",
        "tilt-30.png tilt-9.png tilt0.png tilt29.png",
        "t0.25.png t0.5.png t1.0.png t10.png",
        "img-1.jpg img-2.jfif img-10.jpg",
        "2020-01-31_9.png 2020-01-31_10.png 2020-02-01_1.png",
        "30.01.2020.png 31.01.2020.png 01.02.2020.png",
    ],
)
def test_the_order_of_images(names, tmp_path):
    for name in names.split():
        cv2.imencode(".png", PICTURES[0][:9, :9])[1].tofile(tmp_path / name)
    assert labels(tmp_path) == names.split()


def test_no_order_is_guessed_and_no_image_is_passed_over(tmp_path):
    with pytest.raises(ValueError, match="two counters"):
        in_order(["a1.9.png", "a1.10.png"])
    (tmp_path / "1.cr2").touch()
    with pytest.raises(ValueError, match=r"1 images of a kind that is not read, such as 1\.cr2"):
        labels(tmp_path)


def test_exif_gives_a_guess_at_the_focal_length(tmp_path):
    exif = Image.Exif()
    exif[0x8769] = {0xA405: 26}
    for number, picture in enumerate(PICTURES[:2]):
        Image.fromarray(picture).save(tmp_path / f"{number}.jpg", exif=exif)
    assert r3.track_video(tmp_path).focal_guess == pytest.approx(26 * 800 / 43.27, rel=1e-3)
