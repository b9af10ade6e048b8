"""Solids filmed by an exactly orthographic camera, whose surfaces turn away."""

import cv2
import numpy as np

from rankthree.synthetic.orthographic import about

SIZE, RADIUS = (480, 400), 150


def texture(shape, seed=0):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).standard_normal(shape, np.float32), (0, 0), 2.5)
    return np.clip(130 + 500 * noise, 10, 245)


def turning(degrees, frames):
    angles = np.radians(np.linspace(0, degrees, frames))
    return about(0, 0.35 + 0.15 * np.sin(2 * angles)) @ about(1, angles)


def ball(rotations):
    x, y = (np.mgrid[: SIZE[1], : SIZE[0]][::-1] - np.divide(SIZE, 2)[:, None, None]) / RADIUS
    surface, skin = np.dstack([x, y, -np.sqrt(np.maximum(1 - x * x - y * y, 0))]), texture((472, 944))
    for rotation in rotations:
        a, b, c = (surface @ rotation).transpose(2, 0, 1).astype(np.float32)
        picture = cv2.remap(skin, 150 * (np.arctan2(a, c) + np.pi), 150 * np.arccos(b.clip(-1, 1)), cv2.INTER_LINEAR)
        yield np.where(x * x + y * y < 1, picture, 0).astype(np.uint8)


def box(rotations):
    faces = texture((6 * 200, 200)).reshape(6, 200, 200)
    for rotation in rotations:
        picture = np.zeros(SIZE[::-1], np.float32)
        for number, face in enumerate(faces):
            first, second, normal = np.roll(rotation.T, number, axis=0) * (1 if number < 3 else -1)
            if normal[2] < 0:
                corner = 99.5 * (normal - first - second)[:2] + np.divide(SIZE, 2)
                warp = np.column_stack([first[:2], second[:2], corner])
                cv2.warpAffine(face, warp, SIZE, picture, borderMode=cv2.BORDER_TRANSPARENT)
        yield picture.astype(np.uint8)


def save(pictures, folder):
    folder.mkdir(exist_ok=True)
    for number, picture in enumerate(pictures):
        cv2.imwrite(folder / f"{number}.pgm", picture)
    return folder
