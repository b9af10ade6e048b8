"""`Thresholds`: every number that decides an outcome of a reconstruction, each with its reason.

Numbers that only set an amount of work, such as a block size or a count of samples, stay beside their code.
"""

from typing import NamedTuple


class Thresholds(NamedTuple):
    # The scene.
    depth_uncertainty: float = 0.10  # three standard errors are then 30%, beyond which a shape is of no use
    focal_uncertainty: float = (
        0.10  # the same for a camera that only turns, whose angles all scale with its focal length
    )
    open_focal: float = 0.5  # the relative standard error from which a focal length says nothing
    contradiction: float = 0.05  # the change of shape at which a given focal length counts as wrong
    mirror_evidence: float = 16.0  # the χ² by which one mirror image must beat the other: four standard errors
    least_tilt: float = 4.0  # the variance of the cameras' tilts over that of their errors, under which none turns
    pan_parallax: float = 0.1  # of the motion: what a pan can show against a homography, by distortion and bad tracks
    equal_fit: float = 2.0  # the ratio of variances within which a simpler camera explains the tracks as well
    tripod_misfit: float = 9.0  # a tripod's variance over a moving camera's, beyond which parallax is plain
    most_misfit: float = 6.0  # the residuals over the tracks' noise from frame to frame, unless they are harmless
    outside_picture: float = 0.02  # the share of the observations from which some pictures may be upright

    # Rival fits are sought where a linearisation cannot be trusted.
    few_points: float = 14.0  # in a frame
    few_observations: int = 500  # in a start. With fewer, the seed that fits best is often the wrong one
    linear_focal: float = 0.03  # the focal length's relative standard error
    flat_parallax: float = 0.03  # of the motion, against a homography. A plane has a second solution
    linear_tilt: float = 100.0  # the variance of the cameras' tilts over that of their errors
    rival_evidence: float = 12.0  # the χ² by which a rival must fit worse to be ruled out

    # Observations and tracks.
    least_redundancy: float = 12.0  # degrees of freedom. With fewer, dropping anything would let a wrong fit be perfect
    glitch: float = 30.0  # variances. Normal noise gets so far once in three million observations
    least_glitch: float = 0.002  # of the picture's width. Precise trackers have long tails, which do no harm under this
    least_noise: float = 2e-5  # of the picture's width: a fortieth of a pixel, which no tracker reaches
    plain_miss: float = (
        0.004  # of the picture's width: 5 px in 1280, more than a tracker's noise or a rough lens causes
    )
    track_excess: float = 2.5  # standard deviations of a track's log variance, over the typical one
    uneven_excess: float = 3.4  # the same where the tracks differ in noise, as good ones then have a long tail
    uneven_noise: float = 0.5  # the standard deviation of the tracks' log variances, beyond what chance gives
    rejected_share: float = 0.15  # a track that loses more of its observations has jumped, and is not merely glitched
    beyond_infinity: float = 2.0  # standard errors, were they all drift, by which a point may lie behind its cameras

    # Tracks that lie still, and other bodies.
    abrupt_stop: float = 40.0  # standard deviations of a rest, travelled in as long a time before. A turn reaches 27
    still_ratio: float = 10.0  # how many times further a typical track moves than a still one
    still_in_scene: float = 0.7  # the share of the still tracks that must fit the cameras, for all to count as scene
    body_noise: float = 3e-4  # of the picture's width. Under it, a tracker's own bias tells the faces of a box apart
    body_cut: float = 4.5  # the variance of a track over its body's, beyond which it follows something else
    body_contrast: float = 2.5  # how many times better a new body must fit its tracks than any other does
    body_fringe: float = 0.3  # the tracks that nearly fit a body, over those that do. A deforming scene has more
    small_body: float = 0.08  # of the observations. With fewer, it could not have bent a fit of them all
    body_tracks: int = 8  # four fit any subspace, and a few more do so by chance
    least_body: float = 0.02  # of the tracks
    majority: float = 2 / 3  # of the observations, that a body needs where others cannot be taken out: beyond memory

    # Parallax: the standard error of a used point.
    scene_share: float = 0.25  # of the scene's standard deviation
    distance_share: float = 0.10  # of its own distance. Beyond this its error is lopsided, and far from normal
    helper_share: float = 2.0  # of the scene's. A looser point still steadies affine cameras, up to this
    clear_perspective: float = 0.1  # the scene's size over its distance, from which even a point at infinity helps
    jitter_share: float = 0.1  # of its parallax that errors in the cameras may account for, as they do in a pause

    # Frames.
    frame_points: int = 4  # three points fix a pose, and a fourth checks it
    frame_inliers: float = 1 / 3  # a wrong camera can stand by having the tracks that contradict it dropped
    frame_turn_error: float = 0.007  # radians. A frame whose rotation has a larger standard error is not placed, if
    frame_turn_ratio: float = 4.0  # that is also so many times the typical frame's
    pause_parallax: float = 1.5  # against a homography, over what neighbouring frames show. A pause has about 1
    pause_support: float = 0.25  # the share of a pause's tracks that must have moved at some time, for a frame in it
    loop_drift: float = 0.015  # of the picture's width, by which a track that comes back may miss the path so far
    hinge_thickness: float = 0.05  # of the scene's, under which the points that join two frames count as a plane
    weak_relief: float = 0.03  # the spread of the points' depths over their distance, under which a start is affine
    seed_uncertainty: float = 0.25  # of a window's depth, up to which the refinement corrects what grows from it

    # The lens. A number is admitted at so many standard errors, with tracks as the independent units.
    perspective_score: float = 3.5
    distortion_scores: tuple[float, float] = 2.0, 3.5  # for k₁, which nearly every lens has, and for k₂
    lens_score: float = 4.0  # for the centre and the aspect, which nearly every camera has at their usual values
    least_offset: float = 0.02  # of the centre over the picture's width, and of the aspect. Drift can feign less
    most_aspect: float = 2.5  # anamorphic lenses reach 2. Beyond this, an aspect only stands in for some other fault
    lens_gain: float = (
        3.0  # how many times more one of those, or a zoom, must explain than the persistent error that it leaves
    )
    strong_distortion: float = 0.08  # of the radius at the picture's side, from which a fisheye is tried
    fisheye_fit: float = 0.8  # its variance over the pinhole's, under which it is taken
    trend_score: float = 3.0  # what a steady zoom has beyond this counts in the uncertainty, if none is admitted
    zoom_gain: float = 4.0  # how many times more a focal length for each frame must explain than chance would
    zoom_share: float = 0.05  # and the share of the cost besides, as real frames have errors of their own

    # What is believed of the lens beforehand, as standard deviations about its usual values: the wider for a number
    # that is estimated, and the narrower, which only counts in the uncertainty, for one that is not.
    distortion_prior: tuple[float, float] = 0.3, 0.1
    center_prior: tuple[float, float] = 0.25, 0.02  # of the picture's width
    aspect_prior: tuple[float, float] = 0.5, 0.005
    readout_prior: float = 0.4  # phones take from half to nearly all of the time between frames, and others none

    # Tomasi–Kanade's answer stands, unrefined, if nothing in its residuals goes beyond these.
    doubt_glitch: float = 38.0  # as `glitch`, but wider: a false alarm costs as much as a thousand clean clips
    doubt_perspective: float = 4.5  # likewise for `perspective_score`. What stays under it counts in the uncertainty
    misfit_score: float = 4.5  # standard errors by which true rotations may fit worse than affine cameras
    frame_jump: float = 1.5  # a frame's variance over its neighbours', beyond what chance gives
    coherent_error: float = 0.4  # the share of a persistent error that neighbours have in common, as in a blend
    doubt_drift: float = 0.01  # of the scene's radius: a persistent error that other bodies may be the cause of
    least_freedom: float = 60.0  # degrees of freedom, under which the noise itself is poorly known

    # Streams. A start is tried at so much parallax, as a share of the picture's width: the first at once, since it
    # nearly always succeeds, and the second once the stream has waited. Less is within a tracker's drift.
    start_parallax: tuple[float, float] = 0.1, 0.002
    parallax_over_noise: float = 3.0  # a pause, a pan and a plane show about 1.2
    one_way_flow: float = 0.9  # the mean sign of the flow, over which a camera slides; a turntable's goes both ways
    stuck_speed: float = 0.08  # of the livelier tracks' speed, under which a track is left out of a start
    stream_start: float = 0.03  # how far a start's cameras may bend its shape. Its poses go out before any correction
    start_correction: float = 0.01  # radians. A smaller error of the start stays in the axes, so that poses do not jump
    stream_points: int = 8  # known points in a frame. With fewer, a wrong pose could fit them by chance
    stream_nearness: float = 0.1  # the error of a point's inverse depth, over the scene's, for a pose to rest on it
    zoom_suspicion: float = 1.1  # the window's variance over the start's, from which a zoom is looked for
    keyframe_baseline: float = 0.015  # of the scene's distance, about a degree: less adds nothing to a window's depth


THRESHOLDS = Thresholds()
